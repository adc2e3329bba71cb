package grammar

import (
	"slices"
	"strings"
)

// hints says what a schema without a type is meant to describe. By the standard, it allows every other type too.
var hints = map[string]types{
	"properties": objectType, "required": objectType, "additionalProperties": objectType,
	"items": arrayType, "prefixItems": arrayType, "minItems": arrayType, "maxItems": arrayType,
	"pattern": stringType, "minLength": stringType, "maxLength": stringType,
	"minimum": numberType, "maximum": numberType, "exclusiveMinimum": numberType, "exclusiveMaximum": numberType,
}

// keyword reads one key of o into s. As the standard says, an unknown key is an annotation.
func (r *schemaReader) keyword(s *schema, o *object, key string) {
	// The path is only for messages, which show no more of it than this.
	value, path := o.values[key], s.path[:min(len(s.path), 200)]+"/"+key
	s.hint |= hints[key]
	switch key {
	case "type":
		s.types &= readTypes(value, path)
	case "const":
		s.all = append(s.all, enum(path, value))
	case "enum":
		s.all = append(s.all, enum(path, as[[]any](value, path, "a list")...))
	case "$ref":
		s.all = append(s.all, r.resolve(as[string](value, path, "a string"), path))
	case "$id":
		if id, _ := value.(string); o != r.document && !strings.HasPrefix(id, "#") && mentions(o, "$ref") {
			r.refuse(path, " below the root, where it changes what references mean")
		}
	case "allOf":
		s.all = append(s.all, r.schemas(value, path)...)
	case "anyOf", "oneOf":
		s.choices = append(s.choices, choice{r.schemas(value, path), key == "oneOf" && r.strict})
	case "not":
		if inner, ok := value.(*object); value == true || ok && len(inner.keys) == 0 {
			s.types = 0
		} else if value != false {
			r.refuse(path, "")
		}
	default:
		if slices.Contains(unsupported, key) || key == "uniqueItems" && value != false {
			r.refuse(path, "")
		}
		r.numberKeyword(s, o, key, path)
		r.stringKeyword(s, value, key, path)
		r.arrayKeyword(s, o, key, path)
		r.objectKeyword(s, value, key, path)
	}
}

func mentions(value any, key string) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return mentions(item, key) })
	case *object:
		return slices.ContainsFunc(v.keys, func(k string) bool { return k == key || mentions(v.values[k], key) })
	}
	return false
}

func readTypes(value any, path string) (set types) {
	names, ok := value.([]any)
	if !ok {
		names = []any{value}
	}
	for _, name := range names {
		text, _ := name.(string)
		if typesByName[text] == 0 {
			fail("%.200q must be null, boolean, integer, number, string, array or object", path)
		}
		set |= typesByName[text]
	}
	return set
}

func (r *schemaReader) numberKeyword(s *schema, o *object, key, path string) {
	value := o.values[key]
	switch key {
	// In draft 4 and OpenAPI 3.0, the exclusive keywords are flags on the others.
	case "minimum":
		s.bounds = append(s.bounds, bound{number(value, path), false, o.values["exclusiveMinimum"] == true})
	case "maximum":
		s.bounds = append(s.bounds, bound{number(value, path), true, o.values["exclusiveMaximum"] == true})
	case "exclusiveMinimum", "exclusiveMaximum":
		if _, isFlag := value.(bool); !isFlag {
			s.bounds = append(s.bounds, bound{number(value, path), key == "exclusiveMaximum", true})
		}
	case "multipleOf":
		if s.divisors = append(s.divisors, number(value, path)); s.divisors[0].Sign() <= 0 {
			fail("%.200q must be above 0", path)
		}
	}
}

func (r *schemaReader) stringKeyword(s *schema, value any, key, path string) {
	switch key {
	case "minLength":
		s.length.least = limit(value, path)
	case "maxLength":
		s.length.most = limit(value, path)
	case "pattern":
		pattern := as[string](value, path, "a string")
		r.spend(parsingCost(pattern))
		program, err := compilePattern(pattern)
		if err != nil {
			r.refuse(path, ": "+err.Error())
			return
		}
		for _, inst := range program.Inst {
			r.spend(1 + len(inst.Rune)/16)
		}
		s.patterns = append(s.patterns, program)
	case "format":
		name := as[string](value, path, "a string")
		if s.format = formats[name]; s.format != "" {
			s.hint |= stringType
		} else if slices.Contains(unsupportedFormats, name) {
			r.refuse(path, " with the value "+name)
		}
	}
}

func (r *schemaReader) arrayKeyword(s *schema, o *object, key, path string) {
	value := o.values[key]
	_, isTuple := o.values["items"].([]any) // as written before draft 2020-12
	switch {
	case key == "minItems":
		s.size.least = limit(value, path)
	case key == "maxItems":
		s.size.most = limit(value, path)
	case key == "prefixItems", key == "items" && isTuple:
		s.prefix = r.schemas(value, path)
	case key == "items", key == "additionalItems" && isTuple:
		s.items = r.schema(value, path)
	}
}

func (r *schemaReader) objectKeyword(s *schema, value any, key, path string) {
	switch key {
	case "minProperties":
		s.members.least = limit(value, path)
	case "maxProperties":
		s.members.most = limit(value, path)
	case "properties":
		properties := as[*object](value, path, "an object")
		s.keys, s.properties = properties.keys, map[string]*schema{}
		for _, name := range s.keys {
			s.properties[name] = r.schema(properties.values[name], path+"/"+name)
		}
	case "required":
		for _, name := range as[[]any](value, path, "a list of names") {
			s.required = append(s.required, as[string](name, path, "a list of names"))
		}
	case "additionalProperties":
		s.additional = r.schema(value, path)
	case "propertyNames":
		s.names = r.schema(value, path)
	}
}
