package safetensors

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
)

// file has 16 bytes of data after the header.
func file(header string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+strings.Repeat("\x00", 16)...)
}

const valid = `{"__metadata__":{"format":"pt"},"a":{"dtype":"I32","shape":[],"data_offsets":[12,16]},` +
	`"b":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]}}  `

func TestParse(t *testing.T) {
	data, start := file(valid), int64(8+len(valid))
	got, err := Parse(data[:start], int64(len(data)))
	want := []Tensor{{"b", "BF16", []int{2, 3}, start, 12}, {"a", "I32", []int{}, start + 12, 4}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestParseRefuses(t *testing.T) {
	entry := func(shape, offsets string) []byte {
		return file(`{"t":{"dtype":"F32","shape":[` + shape + `],"data_offsets":[` + offsets + `]}}`)
	}
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"only 0 bytes", nil},
		{"Git LFS pointer", []byte("version https://git-lfs.github.com/spec/v1\n")},
		{"HTML page", []byte("<html><body>Sign in</body></html>")},
		{"header runs past the end", file(valid)[:40]},
		{"header is damaged", file(`{"t":`)},
		{`"t" ends 4 bytes past the end`, entry("5", "0,20")},
		{"impossible", entry("3", "0,16")},
		{"impossible", entry("-1,-4", "0,16")},
		{"impossible", entry("4294967296,4294967296", "0,0")},
		{"impossible", entry("1", "-4,0")},
		{"impossible", entry("1", "9223372036854775800,9223372036854775804")},
		{"impossible", entry("1", "4")},
		{"overlap", file(strings.Replace(valid, "[12,16]", "[8,12]", 1))},
	} {
		if _, err := Parse(c.data, int64(len(c.data))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.data, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(valid)
	f.Fuzz(func(t *testing.T, header string) {
		data := file(header)
		checkParse(t, data, int64(len(data)))
	})
}

// checkParse holds for any bytes.
func checkParse(t *testing.T, head []byte, size int64) {
	tensors, err := Parse(head, size)
	if err != nil && strings.ContainsAny(err.Error(), "\n\x1b") {
		t.Errorf("unprintable error %q", err)
	}
	end, _ := HeaderSize(head, size)
	for _, tensor := range tensors {
		if tensor.Offset < int64(end) || tensor.Size < 0 || tensor.Offset+tensor.Size > size {
			t.Errorf("%+v overlaps what comes before, or ends outside the file", tensor)
		}
		end = int(tensor.Offset + tensor.Size)
	}
}
