package server

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// checkScanners holds elements and countValues to encoding/json.
func checkScanners(t interface{ Fatalf(string, ...any) }, data []byte) {
	var raw json.RawMessage
	if json.Unmarshal(data, &raw) != nil {
		return
	}
	var want []json.RawMessage
	_ = json.Unmarshal(raw, &want) // anything but an array has none
	if got := slices.Collect(elements(raw)); !slices.EqualFunc(got, want, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("%s has the elements %q, want %q", raw, got, want)
	}
	decoder, values := json.NewDecoder(bytes.NewReader(raw)), 0
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if _, isString := token.(string); isString || token == json.Delim('[') || token == json.Delim('{') {
			values++
		}
	}
	if got := countValues(raw); got != values {
		t.Fatalf("%s has %d values, want %d", raw, got, values)
	}
}

func anyJSON(depth int) *rapid.Generator[any] {
	text := rapid.StringOfN(rapid.SampledFrom([]rune(`a\",[]{} `)), 0, 4, -1)
	kinds := []*rapid.Generator[any]{text.AsAny(), rapid.SampledFrom([]any{nil, true, -1.5}).AsAny()}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(anyJSON(depth-1), 0, 3).AsAny(), rapid.MapOfN(text, anyJSON(depth-1), 0, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestScannersAgreeWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, err := json.MarshalIndent(rapid.SliceOfN(anyJSON(2), 0, 4).Draw(t, "array"), "", "\t")
		if err != nil {
			t.Fatal(err)
		}
		checkScanners(t, data)
	})
}

func FuzzScanners(f *testing.F) {
	f.Add([]byte(`[ 1,"\\\",]" ,[[]],{"a":[2,3]} ]`))
	f.Add([]byte(`[ ]`))
	f.Fuzz(func(t *testing.T, data []byte) { checkScanners(t, data) })
}
