package server

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
)

var (
	// omitted matches what only llama.cpp sends: facts for its web page, empty
	// placeholders, and the settings of features that this server refuses.
	omitted = regexp.MustCompile(`^\.data\[\]\.(architecture|meta\.(ftype|n_embd|vocab_type))` +
		`|^\.models\[\]\.(description|digest|modified_at|parameters|size|tags|details\.(famil|pa|quant))` +
		`|^\.generation_settings\.(backend|chat_|generation|grammar_|lora|n_discard|n_keep|preserved|reasoning|speculative)`)
	// added matches what only this server sends.
	added = regexp.MustCompile(`^\.(backend|error\.param) `)
)

func TestAnswersHaveLlamaCppsShapes(t *testing.T) {
	var cases []struct {
		Path, Type string
		Body       json.RawMessage
		Status     int
		Shapes     [][]string
	}
	data, err := os.ReadFile("testdata/shapes.json")
	must(t, err)
	must(t, json.Unmarshal(data, &cases))
	f := serve(t, &parrot{says: "a long story"})
	for _, c := range cases {
		var a answer
		if string(c.Body) == "null" {
			a = f.get(c.Path)
		} else {
			a = f.post(c.Path, string(c.Body))
		}
		var shapes [][]string
		for _, part := range a.parts {
			shapes = append(shapes, slices.DeleteFunc(shape(part), added.MatchString))
		}
		shapes = slices.CompactFunc(shapes, slices.Equal)
		if kind := a.header.Get("Content-Type"); a.status != c.Status || kind != c.Type || len(shapes) != len(c.Shapes) {
			t.Errorf("%s %.80s: got %d %s in %d shapes, want %d %s in %d", c.Path, c.Body, a.status, kind, len(shapes), c.Status, c.Type, len(c.Shapes))
			continue
		}
		for i, got := range shapes {
			want := slices.DeleteFunc(c.Shapes[i], omitted.MatchString)
			if missing, extra := without(want, got), without(got, want); len(missing)+len(extra) > 0 {
				t.Errorf("%s %.80s: shape %d lacks %q and adds %q", c.Path, c.Body, i, missing, extra)
			}
		}
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

// shape is the twin of the function of that name in testdata/shapes.py.
func shape(text string) []string {
	var root any
	if json.Unmarshal([]byte(text), &root) != nil {
		return []string{text}
	}
	paths := map[string]bool{}
	var walk func(value any, path string)
	walk = func(value any, path string) {
		kind := "null"
		switch value := value.(type) {
		case map[string]any:
			kind = "object"
			for key, child := range value {
				walk(child, path+"."+key)
			}
		case []any:
			kind = "array"
			for _, child := range value {
				walk(child, path+"[]")
			}
		case string:
			kind = "string"
		case float64:
			kind = "number"
		case bool:
			kind = "bool"
		}
		paths[path+" "+kind] = true
	}
	walk(root, "")
	return slices.Sorted(maps.Keys(paths))
}
