package server

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"time"
)

// A deferred value of an answer is made when it is written, so that the
// replies of a job do not all hold theirs at once.
type deferred func() any

func (d deferred) MarshalJSON() ([]byte, error) { return encode(d()) }

// answerBuffer is how much of an answer is encoded ahead of the client. One that is longer has no Content-Length.
const answerBuffer = 16 << 10

// send writes an answer as it is encoded.
func (r *response) send(value any) error {
	r.writer.Header().Set("Content-Type", "application/json; charset=utf-8")
	sink := &answerSink{response: r, deadline: time.Now().Add(r.timeout)}
	buffer := bufio.NewWriterSize(sink, answerBuffer)
	if err := writeJSON(buffer, value); err != nil {
		return err
	}
	sink.last = true
	return buffer.Flush()
}

type answerSink struct {
	*response
	deadline time.Time // for the whole answer
	last     bool
}

func (s *answerSink) Write(data []byte) (int, error) {
	release, err := s.holdWhileWriting(data)
	if err != nil {
		return 0, err
	}
	defer release()
	switch {
	case time.Now().After(s.deadline) && s.begun:
		return 0, s.note(os.ErrDeadlineExceeded)
	case s.last && !s.begun:
		return len(data), s.sendBytes(http.StatusOK, data)
	case !s.begun:
		s.begin(http.StatusOK)
	}
	return len(data), s.write(data)
}

// holdWhileWriting counts one large value of an answer, which a client may leave unread.
func (r *response) holdWhileWriting(data []byte) (release func(), err error) {
	if r.account == nil || len(data) <= answerBuffer {
		return func() {}, nil
	}
	return func() { r.account.release(cap(data)) }, r.account.grow(cap(data))
}

// A composite is a struct that may be large, and so is written by its fields.
type composite interface{ fields() fields }

// writeJSON writes what encode returns, but never holds more than one element
// of a list. A bufio.Writer keeps its first error, so only some writes are checked.
func writeJSON(w *bufio.Writer, value any) error {
	switch v := value.(type) {
	case deferred:
		return writeJSON(w, v())
	case composite:
		return writeJSON(w, v.fields())
	case fields:
		if v != nil {
			names := slices.Sorted(maps.Keys(v))
			return writeEach(w, "{}", len(names), func(i int) error {
				_ = writeJSON(w, names[i])
				_ = w.WriteByte(':')
				return writeJSON(w, v[names[i]])
			})
		}
	}
	if list := reflect.ValueOf(value); isLongList(list) {
		return writeEach(w, "[]", list.Len(), func(i int) error { return writeJSON(w, list.Index(i).Interface()) })
	}
	data, err := encode(value)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// isLongList is false for bytes, and for vectors and other short lists of numbers, which are quicker whole.
func isLongList(v reflect.Value) bool {
	if v.Kind() != reflect.Slice {
		return false
	}
	element := v.Type().Elem().Kind()
	return element > reflect.Float64 && v.Len() > 0 || element != reflect.Uint8 && v.Len() > answerBuffer
}

func writeEach(w io.ByteWriter, brackets string, count int, write func(i int) error) error {
	_ = w.WriteByte(brackets[0])
	for i := range count {
		if i > 0 {
			_ = w.WriteByte(',')
		}
		if err := write(i); err != nil {
			return err
		}
	}
	return w.WriteByte(brackets[1])
}
