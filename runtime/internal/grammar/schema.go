package grammar

import (
	"encoding/json"
	"math"
	"math/big"
	"net/url"
	"regexp/syntax"
	"strconv"
	"strings"
)

// types is a set of JSON's types.
type types uint8

const (
	nullType types = 1 << iota
	booleanType
	integerType
	fractionType // the numbers that are not integers
	stringType
	arrayType
	objectType

	numberType = integerType | fractionType
	anyType    = objectType<<1 - 1
)

var typesByName = map[string]types{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": numberType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// A count bounds a length.
type count struct{ least, most int }

var anyCount = count{0, Unbounded}

func (c count) has(n int) bool { return n >= c.least && (c.most == Unbounded || n <= c.most) }

func (c count) and(d count) count {
	if c.most == Unbounded || d.most != Unbounded && d.most < c.most {
		c.most = d.most
	}
	return count{max(c.least, d.least), c.most}
}

// A schema is the keywords of one object of a JSON Schema. A nil one allows everything.
type schema struct {
	path  string
	types types
	hint  types // those that its keywords speak of
	enum  []any // of scalars; nil allows any

	all     []*schema
	choices []choice

	bounds   []bound
	divisors []*big.Rat

	length   count
	patterns []*syntax.Prog
	format   string

	size   count // of an array
	prefix []*schema
	items  *schema

	members           count
	keys, required    []string
	properties        map[string]*schema
	additional, names *schema
}

// A choice is an anyOf or, if exclusive, a oneOf.
type choice struct {
	branches  []*schema
	exclusive bool
}

// unsupported has the keywords that constrain a value and that we cannot enforce.
var unsupported = []string{
	"if", "contains", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas",
	"unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef",
}

// A schemaReader reads the schemas that the root uses, each once.
type schemaReader struct {
	document any
	strict   bool // otherwise what cannot be enforced is left out
	known    map[*object]*schema
	unread   []*object // a queue, so that a chain of references takes no stack
	*budget
}

func parseSchema(data json.RawMessage, strict bool, b *budget) (root *schema, err error) {
	if len(data) > maxSchemaBytes {
		return nil, tooLong(len(data), maxSchemaBytes)
	}
	defer catch(&err)
	r := &schemaReader{document: b.readDocument(data), strict: strict, budget: b, known: map[*object]*schema{}}
	root = r.schema(r.document, "#")
	for ; len(r.unread) > 0; r.unread = r.unread[1:] {
		o := r.unread[0]
		for _, key := range o.keys {
			r.keyword(r.known[o], o, key)
		}
	}
	return root, nil
}

func newSchema(path string, t types) *schema {
	return &schema{path: path, types: t, length: anyCount, size: anyCount, members: anyCount}
}

func (r *schemaReader) schema(value any, path string) *schema {
	switch v := value.(type) {
	case bool:
		if v {
			return newSchema(path, anyType)
		}
		return newSchema(path, 0)
	case *object:
		if r.known[v] == nil {
			r.known[v], r.unread = newSchema(path, anyType), append(r.unread, v)
		}
		return r.known[v]
	}
	fail("%.200q must be a schema: an object, true or false", path)
	return nil
}

func (r *schemaReader) schemas(value any, path string) (list []*schema) {
	for i, item := range as[[]any](value, path, "a list") {
		list = append(list, r.schema(item, path+"/"+strconv.Itoa(i)))
	}
	return list
}

func (r *schemaReader) refuse(path, why string) {
	if r.strict {
		fail("%.200q is not supported%s", path, why)
	}
}

func as[T any](value any, path, wanted string) T {
	v, ok := value.(T)
	if !ok {
		fail("%.200q must be %s", path, wanted)
	}
	return v
}

func number(value any, path string) *big.Rat {
	x, ok := exact(value)
	if !ok {
		fail("%.200q must be a number of at most 400 digits", path)
	}
	return x
}

// limit reads a length. No reply is as long as the largest, which so stands for all above it.
func limit(value any, path string) int {
	x := number(value, path)
	if !x.IsInt() || x.Sign() < 0 {
		fail("%.200q must be a whole number that is not negative", path)
	}
	f, _ := x.Float64()
	return int(min(f, math.MaxInt32-1))
}

// resolve follows a JSON pointer from the root of the document.
func (r *schemaReader) resolve(reference, path string) *schema {
	pointer, err := url.PathUnescape(reference)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		fail("%.200q is %.100q, but a reference must point into the schema, as #/$defs/name does", path, reference)
	}
	value := r.document
	for _, step := range steps[1:] {
		parent := value
		value = nil
		if o, ok := parent.(*object); ok {
			value = o.values[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		} else if list, ok := parent.([]any); ok {
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
				value = list[i]
			}
		}
		if value == nil {
			fail("%.200q is %.100q, which does not exist", path, reference)
		}
	}
	return r.schema(value, reference)
}

// enum returns the schema of some values. A list or an object becomes the schema that only it fits.
func enum(path string, values ...any) *schema {
	scalars := newSchema(path, anyType&^(arrayType|objectType))
	scalars.enum = []any{}
	branches := []*schema{scalars}
	for _, value := range values {
		switch v := value.(type) {
		case []any:
			s := newSchema(path, arrayType)
			s.size = count{len(v), len(v)}
			for _, item := range v {
				s.prefix = append(s.prefix, enum(path, item))
			}
			branches = append(branches, s)
		case *object:
			s := newSchema(path, objectType)
			s.keys, s.required, s.properties, s.additional = v.keys, v.keys, map[string]*schema{}, newSchema(path, 0)
			for _, key := range v.keys {
				s.properties[key] = enum(path, v.values[key])
			}
			branches = append(branches, s)
		case json.Number:
			number(v, path)
			scalars.enum = append(scalars.enum, v)
		default:
			scalars.enum = append(scalars.enum, v)
		}
	}
	if len(branches) == 1 {
		return scalars
	}
	either := newSchema(path, anyType)
	either.choices = []choice{{branches: branches}}
	return either
}
