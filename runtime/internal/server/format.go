package server

import (
	"encoding/json"
	"fmt"
	"strings"

	"mkbundle/runtime/internal/grammar"
)

// readFormat reads the constraint on a reply, in any of its spellings.
func readFormat(body *object) grammar.Source {
	var format grammar.Source
	var givenBy string
	take := func(name string, source grammar.Source) {
		if source.IsZero() {
			return
		}
		if givenBy != "" {
			body.reject(name, "and '%s' both constrain the reply; give only one", givenBy)
		}
		format, givenBy = source, name
	}
	// llama.cpp
	take("grammar", grammar.Source{GBNF: body.optionalText("grammar")})
	take("json_schema", grammar.Source{Schema: body.verbatim("json_schema")})
	// OpenAI's completions and responses
	take("response_format", readTypedFormat(body.child("response_format")))
	take("text.format", readTypedFormat(body.child("text").child("format")))
	// Anthropic, now and in its beta
	take("output_config.format", readTypedFormat(body.child("output_config").child("format")))
	take("output_format", readTypedFormat(body.child("output_format")))
	// Ollama
	take("format", readOllamaFormat(body))
	// vLLM, now and before
	for _, at := range []struct {
		*object
		prefix string
	}{{body.child("structured_outputs"), ""}, {body, "guided_"}} {
		refusals{at.prefix + "regex": nil, at.prefix + "structural_tag": nil}.check(at.object)
		take(at.path+at.prefix+"json", readSchema(at.object, at.prefix+"json"))
		take(at.path+at.prefix+"choice", choiceOf(readTexts(at.object, at.prefix+"choice")))
		take(at.path+at.prefix+"grammar", grammar.Source{GBNF: at.optionalText(at.prefix + "grammar")})
		if anyObject := false; at.boolean(at.prefix+"json_object", &anyObject) && anyObject {
			take(at.path+at.prefix+"json_object", grammar.JSONObject())
		}
	}
	return format
}

// readTypedFormat reads {"type": ..., "schema": ...}. Chat Completions has the
// schema one level down.
func readTypedFormat(o *object) grammar.Source {
	if len(o.fields) == 0 {
		return grammar.Source{}
	}
	kind := o.oneOf("type", "text", "json_object", "json_schema")
	if o.has("json_schema") {
		o = o.child("json_schema")
	}
	switch {
	case kind == "text":
		return grammar.Source{}
	case kind == "json_object" && !o.has("schema"):
		return grammar.JSONObject()
	}
	o.require("schema")
	strict := true
	o.boolean("strict", &strict)
	return grammar.Source{Schema: o.verbatim("schema"), Lenient: !strict}
}

// readOllamaFormat is lenient, as Ollama is, which has no way to ask for more.
func readOllamaFormat(body *object) grammar.Source {
	switch {
	case body.isObject("format"):
		return grammar.Source{Schema: body.verbatim("format"), Lenient: true}
	case isAmong(body, "format", []string{`"json"`}):
		return grammar.JSONObject()
	}
	hints{"format": {`""`, `"text"`}}.check(body) // other servers use the name for other things
	return grammar.Source{}
}

// readSchema reads an object, or its JSON in a string.
func readSchema(o *object, name string) grammar.Source {
	if o.isText(name) {
		return grammar.Source{Schema: json.RawMessage(o.optionalText(name))}
	}
	return grammar.Source{Schema: o.verbatim(name)}
}

// choiceOf returns the grammar of exactly these texts.
func choiceOf(texts []string) grammar.Source {
	if len(texts) == 0 {
		return grammar.Source{}
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)
	for i, text := range texts {
		texts[i] = escape.Replace(text)
	}
	return grammar.Source{GBNF: fmt.Sprintf(`root ::= "%s"`, strings.Join(texts, `" | "`))}
}
