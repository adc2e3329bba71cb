package grammar

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// validator returns an implementation that is not ours.
func validator(schema string) (func(text string) error, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err = errors.Join(err, compiler.AddResource("urn:schema", document)); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile("urn:schema")
	return func(text string) error {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil || !utf8.ValidString(text) {
			return fmt.Errorf("not JSON in UTF-8: %w", err)
		}
		return compiled.Validate(value)
	}, err
}

// checkReplies validates random replies, and returns how many finished.
func checkReplies(t *testing.T, schema string, g *Grammar, replies int) (finished int) {
	t.Helper()
	validate, err := validator(schema)
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range replies {
		if text, ok := generate(t, g, random); ok {
			if finished++; validate(text) != nil {
				t.Fatalf("%s\nallows %s\n%v", schema, text, validate(text))
			}
		}
	}
	return finished
}

// Each schema has values that a model must be able to write.
var schemas = map[string][]string{
	`{}`:                 {`null`, `-1.5e+10`, `"\u00e9\ud83d\ude00\/"`, `[[], {}]`, "{\n  \"a\": [\n    1\n  ]\n}"},
	`{"type": "object"}`: {`{}`, `{"a":{"b":false},"":0}`},
	`{"type": ["integer", "null"], "title": "T", "x-own": 1, "format": "int32"}`:     {`null`, `-12`},
	`{"enum": ["a\"\n", 1.0, null, [1, {"k": []}], {"b": 1, "a": 2}]}`:               {`"a\"\n"`, `1.0`, `[1, {"k": []}]`, `{"b":1,"a":2}`},
	`{"enum": ["a", "bb", "cc", 3], "minLength": 2, "pattern": "b", "maximum": 2}`:   {`"bb"`},
	`{"type": "string", "minLength": 2, "maxLength": 3}`:                             {`"你好"`, `"\n\"😀"`},
	`{"type": "string", "maxLength": 9007199254740991, "pattern": "[a@]"}`:           {`"banana"`},
	`{"type": "string", "pattern": "^[^a]\\d{2}(x|\\\\)$|^\"\\t$"}`:                  {`"\n12\\"`, `"\"\t"`},
	`{"type": "string", "pattern": "^(?i)k[a-c]+$", "minLength": 3, "maxLength": 4}`: {`"KaB"`},
	`{"type": "string", "format": "date"}`:                                           {`"2024-02-29"`, `"1999-12-31"`},
	`{"type": "string", "format": "date-time"}`:                                      {`"2000-02-29T23:59:59.123+05:30"`},
	`{"type": "string", "format": "time"}`:                                           {`"08:00:00Z"`},
	`{"type": "string", "format": "duration"}`:                                       {`"P1Y2MT3H"`, `"PT5S"`},
	`{"type": "string", "format": "uuid"}`:                                           {`"123e4567-e89b-12d3-a456-426614174000"`},
	`{"type": "string", "format": "email", "maxLength": 40}`:                         {`"jo.doe+x@mail.example.org"`},
	`{"type": "string", "format": "hostname"}`:                                       {`"a-b.example"`},
	`{"type": "string", "format": "ipv4"}`:                                           {`"192.0.2.255"`},
	`{"type": "string", "format": "ipv6"}`:                                           {`"2001:db8::1"`, `"::"`},
	`{"type": "string", "format": "uri"}`:                                            {`"https://example.org:8080/a/b%20c?d=e&f#g"`},
	`{"type": "string", "format": "uri-reference"}`:                                  {`"/a?b"`},
	`{"type": "string", "format": "json-pointer"}`:                                   {`"/a~1b/0"`},
	`{"type": "number", "exclusiveMinimum": 0, "maximum": 1e-3}`:                     {`0.001`, `0.00000012`},
	`{"type": "number", "multipleOf": 0.25, "minimum": -1}`:                          {`-0.75`, `12.5`},
	`{"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 3}`:  {`[true,false]`, `[true, true, true]`},
	`{"type": "array", "prefixItems": [{"const": 1}, {"const": 2}], "items": false}`: {`[]`, `[1]`, `[1, 2]`},
	`{"minimum": -1.7976931348623157e308, "maximum": 9223372036854775807}`:           {`9223372036854775807`, `-1.5`},
	`{"type": "integer", "minimum": 1e25}`:                                           {`10000000000000000000000001`},
	`{"type": "array", "maxItems": 0}`:                                               {`[]`},
	`{"$schema": "http://json-schema.org/draft-07/schema#", "type": "array", "items": [{"const": 1}], "additionalItems": {"const": 2}, "minItems": 3}`: {`[1,2,2,2]`},
	`{"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}, "c": {"const": 3}, "d": false}, "required": ["b"]}`:                       {`{"b":2}`, `{"a":1,"b":2,"c":3}`},
	`{"type": "object", "properties": {"a": {"const": 1}, "": {"const": 1}}, "additionalProperties": {"const": 2}, "required": ["z"]}`:                 {`{"a":1,"z":2,"ab":2,"b":2}`},
	`{"type": "object", "propertyNames": {"pattern": "^x"}, "minProperties": 1, "maxProperties": 2}`:                                                   {`{"x":1,"xy":2}`},
	`{"type": "object", "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {"type": "null"}}`:                                              {`{"b":null}`},
	`{"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}, "required": ["next"]}`:                                   {`{"next":{"next":null}}`},
	`{"$defs": {"a/b c": {"type": "integer", "minimum": 5}}, "$ref": "#/$defs/a~1b%20c", "maximum": 6}`:                                                {`5`, `6`},
	`{"allOf": [{"type": "object", "properties": {"a": {"type": "number"}}}, {"properties": {"a": {"type": "integer"}, "b": {}}, "required": ["a"]}]}`: {`{"a":1,"b":[]}`},
	`{"anyOf": [{"not": {}}, {"type": "string"}]}`:                                                                                             {`""`},
	`{"oneOf": [{"type": "string"}, {"type": "integer", "maximum": 0}, {"type": "number", "exclusiveMinimum": 0}]}`:                            {`""`, `0`, `0.5`},
	`{"type": "object", "required": ["k"], "oneOf": [{"properties": {"k": {"const": "a"}, "x": {}}}, {"properties": {"k": {"enum": ["b"]}}}]}`: {`{"k":"a","x":1}`, `{"k":"b"}`},
	`{"type": "object", "oneOf": [{"properties": {"a": {}}, "required": ["a"]}, {"properties": {"b": {}}, "required": ["b"]}]}`:                {`{"a":1}`, `{"b":1}`},
}

func TestSchemas(t *testing.T) {
	for schema, values := range schemas {
		g := compile(t, schemaOf(schema))
		for _, value := range values {
			if !accepts(g, value) {
				t.Errorf("%s\nrefuses %s", schema, value)
			}
		}
		if finished := checkReplies(t, schema, g, 40); finished < 20 {
			t.Errorf("%s\nonly %d replies finished", schema, finished)
		}
	}
}

func TestNumbersAreExactlyThoseInRange(t *testing.T) {
	limits := []string{"-100", "-10.5", "-1", "-0.05", "0", "0.3", "0.99", "1", "9", "10.01", "99"}
	var values []string
	for _, whole := range []string{"0", "1", "2", "9", "10", "11", "98", "99", "100", "101"} {
		for _, fraction := range []string{"", ".01", ".04", ".05", ".051", ".3", ".5", ".9", ".99", ".991"} {
			values = append(values, whole+fraction, "-"+whole+fraction)
		}
	}
	values[1] = "0.0"
	var keywords []string
	for _, limit := range limits {
		for _, key := range []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"} {
			keywords = append(keywords, fmt.Sprintf(`"%s": %s`, key, limit))
		}
	}
	for _, keyword := range append(keywords, `"multipleOf": 3.3`, `"multipleOf": 0.05`) {
		schema := `{"type": "number", ` + keyword + `}`
		validate, _ := validator(schema)
		g := compile(t, schemaOf(schema))
		for _, value := range values {
			if got := accepts(g, value); got != (validate(value) == nil) {
				t.Errorf("%s accepts %s: %v", schema, value, got)
			}
		}
	}
}

func randomSchema(random *rand.Rand, depth int) string {
	leaves := []string{
		`"type": "string"`, `"type": "integer"`, `"type": ["number", "null"]`, `"type": "object"`, `"type": "array"`,
		`"enum": ["a", "ab", 1, 2.5, null, [1], {"a": 1}]`, `"const": "a"`, `"const": 1`, `"minimum": 1`, `"exclusiveMaximum": 2.5`,
		`"multipleOf": 2`, `"minLength": 2`, `"maxLength": 1`, `"pattern": "^a"`, `"minItems": 1`, `"maxItems": 2`,
		`"required": ["a"]`, `"required": ["b"]`, `"additionalProperties": false`, `"minProperties": 1`, `"maxProperties": 2`,
	}
	nested := []string{
		`"properties": {"a": S, "b": S}`, `"properties": {"a": S, "c": {"$ref": "#"}}`, `"additionalProperties": S`, `"propertyNames": S`,
		`"items": S`, `"prefixItems": [S, S]`, `"allOf": [S, S]`, `"anyOf": [S, S]`, `"oneOf": [S, S]`, `"oneOf": [S, S, S]`,
	}
	var keywords []string
	for range 1 + random.IntN(4) {
		keyword := leaves[random.IntN(len(leaves))]
		if depth > 0 && random.IntN(2) == 0 {
			keyword = nested[random.IntN(len(nested))]
		}
		for strings.Contains(keyword, " S") || strings.Contains(keyword, "[S") {
			keyword = strings.Replace(keyword, "S", randomSchema(random, depth-1), 1)
		}
		keywords = append(keywords, keyword)
	}
	return "{" + strings.Join(keywords, ", ") + "}"
}

func TestRandomSchemasAllowOnlyValidReplies(t *testing.T) {
	random, compiled := rand.New(rand.NewPCG(7, 8)), 0
	const tries = 300
	for range tries {
		schema := randomSchema(random, 2)
		if g, err := vocabulary(t).Compile(schemaOf(schema)); err == nil && checkReplies(t, schema, g, 8) > 0 {
			compiled++
		}
	}
	if compiled < tries/2 {
		t.Errorf("only %d schemas gave replies", compiled)
	}
}

func TestSchemaErrors(t *testing.T) {
	either := `{"anyOf": [{"minimum": 1}, {"minimum": 2}]}`
	for schema, want := range map[string]string{
		`{"type": "object"`:     "invalid JSON",
		`{} {}`:                 "line 1, column 4",
		`[]`:                    `"#" must be a schema`,
		`{"type": "text"}`:      `"#/type" must be null,`,
		`{"minLength": -1}`:     "not negative",
		`{"maximum": 1e999999}`: "at most 400 digits",
		`{"minimum": ` + strings.Repeat("7", 390) + `e400}`:                                  "too",
		`{"additionalProperties": {}, "required": ["` + strings.Repeat("a", 500_000) + `"]}`: "too complex",
		`{"multipleOf": 0}`:      "above 0",
		`false`:                  "no text can satisfy it",
		`{"$ref": "#/$defs/a"}`:  "does not exist",
		`{"$ref": "other.json"}`: "must point into the schema",
		`{"properties": {"a": {"uniqueItems": true}}}`:                              `"#/properties/a/uniqueItems" is not supported`,
		`{"not": {"type": "null"}}`:                                                 "not supported",
		`{"if": {}, "then": false}`:                                                 "not supported",
		`{"patternProperties": {"a": false}}`:                                       "not supported",
		`{"format": "regex"}`:                                                       "not supported",
		`{"pattern": "(?=a)"}`:                                                      "looks around",
		`{"pattern": "\\ba"}`:                                                       "edge of a word",
		`{"minProperties": 2}`:                                                      "not supported",
		`{"oneOf": [{"type": "number"}, {"type": "integer"}]}`:                      "may overlap",
		`{"type": "integer", "minimum": 1.2, "maximum": 1.8}`:                       "no text can satisfy it",
		`{"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}`: "no text can satisfy it",
		`{"pattern": "^a*$", "maxLength": 100000000}`:                               "too complex",
		`{"pattern": "(a?){1000}(b?){1000}"}`:                                       "too complex",
		`{"allOf": [` + strings.Repeat(either+",", 40) + `{}]}`:                     "too complex",
		strings.Repeat(`{"items":`, 200) + `{}` + strings.Repeat(`}`, 200):          "nested more than 100",
	} {
		if _, err := vocabulary(t).Compile(schemaOf(schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", schema, err, want)
		}
	}
}

// Each of these repeats a cheap step so often that, unpaid, it would take minutes.
func TestRepeatedWorkIsPaidFor(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for name, schema := range map[string]string{
		"bounds":      `{"type": "integer", "allOf": ` + list(`{"maximum": 1e300}`, 1500) + `, "anyOf": ` + list(`{}`, 2000) + `}`,
		"divisors":    `{"enum": ` + list(`1e300`, 500) + `, "allOf": ` + list(`{"multipleOf": 1e-300}`, 1500) + `}`,
		"formats":     `{"allOf": ` + list(`{"format": "uri"}`, 1500) + `, "anyOf": ` + list(`{"minLength": 1}`, 2000) + `}`,
		"required":    `{"required": ` + list(`"a"`, 20_000) + `, "anyOf": ` + list(`{}`, 20_000) + `}`,
		"long const":  `{"const": "` + strings.Repeat("a", 100_000) + `", "pattern": "^a*b$", "anyOf": ` + list(`{}`, 20_000) + `}`,
		"empty enum":  `{"enum": [], "oneOf": ` + list(`{}`, 20_000) + `}`,
		"classes":     `{"anyOf": ` + list(`{"pattern": "[`+strings.Repeat(`\\pL`, 800)+`]"}`, 250) + `}`,
		"folded case": `{"anyOf": ` + list(`{"pattern": "(?i)[`+strings.Repeat("B-\U0001E900", 600)+`]"}`, 200) + `}`,
	} {
		if _, err := vocabulary(t).Compile(schemaOf(schema)); err == nil || !strings.Contains(err.Error(), "too complex") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzSchema(f *testing.F) {
	for schema := range schemas {
		f.Add(schema)
	}
	f.Fuzz(func(t *testing.T, schema string) {
		g, err := vocabulary(t).Compile(schemaOf(schema))
		// The validator reads \s as Go does, and cannot follow a schema that is its own part.
		if validate, invalid := validator(schema); err == nil && invalid == nil && !strings.Contains(schema, `\\s`) {
			if cycle := validate("null"); cycle == nil || !strings.Contains(cycle.Error(), "cycle") {
				checkReplies(t, schema, g, 2)
			}
		}
	})
}
