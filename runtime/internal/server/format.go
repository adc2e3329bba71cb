package server

import "mkbundle/runtime/internal/grammar"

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
	return grammar.Source{Schema: o.verbatim("schema")}
}
