package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
)

// An object is a JSON object of a request, read field by field. A null field
// counts as absent. Reads go on after a mistake, and err keeps the first.
type object struct {
	fields map[string]json.RawMessage
	path   string // of a nested object, such as "messages[0]."
	root   *object
	err    error // of the root and all that is nested in it
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %d MiB", maxBodyBytes>>20)
	if r.ContentLength > maxBodyBytes {
		return nil, tooLarge
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, tooLarge
	}
	if err != nil {
		return nil, invalid("the request's body did not arrive whole: %v", err)
	}
	return data, nil
}

// parseBody takes every body for JSON, since curl -d gets Content-Type wrong.
func parseBody(data []byte) (*object, error) {
	body := &object{}
	body.root = body
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &body.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, invalid("the request's body is not valid JSON: %v at byte %d", syntax, syntax.Offset)
	}
	if err != nil || body.fields == nil {
		return nil, invalid("the request's body must be a JSON object")
	}
	return body, nil
}

// reject records that a field is wrong. The format continues a sentence that
// begins with the field's name.
func (o *object) reject(name, format string, arguments ...any) {
	if o.root.err == nil {
		o.root.err = invalid("'%s%s' "+format, append([]any{o.path, name}, arguments...)...)
	}
}

func (o *object) has(name string) bool {
	raw := o.fields[name]
	return raw != nil && string(raw) != "null"
}

func (o *object) require(name string) {
	if !o.has(name) {
		o.reject(name, "is required")
	}
}

// read stores a field, if it is there and of the kind that want describes.
func (o *object) read(name string, value any, want string) bool {
	if !o.has(name) {
		return false
	}
	if err := json.Unmarshal(o.fields[name], value); err != nil {
		o.reject(name, "must be %s", want)
		return false
	}
	return true
}

func (o *object) boolean(name string, value *bool) bool { return o.read(name, value, "true or false") }
func (o *object) number(name string, value *float32)    { o.read(name, value, "a number") }
func (o *object) text(name string, value *string) bool  { return o.read(name, value, "a string") }

// integer also takes 40.0, which languages with one kind of number may write.
func (o *object) integer(name string, value *int, least int) {
	var number float64
	if !o.read(name, &number, "an integer") {
		return
	}
	switch {
	case number != math.Trunc(number):
		o.reject(name, "must be an integer")
	case number < float64(least):
		o.reject(name, "must be at least %d", least)
	default:
		*value = int(min(number, math.MaxInt32))
	}
}

// value returns a field that has several forms, as encoding/json decodes it.
func (o *object) value(name string) any {
	var value any
	o.read(name, &value, "free of numbers that overflow")
	return value
}

// nested returns the object that is raw, under a name for messages.
func (o *object) nested(name string, raw json.RawMessage) *object {
	child := &object{path: o.path + name + ".", root: o.root}
	if raw != nil && json.Unmarshal(raw, &child.fields) != nil {
		o.reject(name, "must be an object")
	}
	return child
}
