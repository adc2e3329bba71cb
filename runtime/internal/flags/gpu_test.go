package flags

import (
	"testing"

	"github.com/spf13/pflag"
)

func TestGPUValues(t *testing.T) {
	for _, test := range []struct {
		value      pflag.Value
		text, want string
	}{
		{new(layersValue), "AUTO", "auto"}, {new(layersValue), "-1", "auto"}, {new(layersValue), "all", "all"}, {new(layersValue), "0", "0"},
		{new(layersValue), "9999", "9999"}, {new(layersValue), "-3", "error"}, {new(layersValue), "many", "error"},
		{new(splitValue), "3,1", "3,1"}, {new(splitValue), "0.5/ 1", "0.5,1"}, {new(splitValue), "0,0", ""},
		{new(splitValue), "", "error"}, {new(splitValue), "1,-1", "error"}, {new(splitValue), "NaN", "error"}, {new(splitValue), "Inf", "error"},
	} {
		got := "error"
		if test.value.Set(test.text) == nil {
			got = test.value.String()
		}
		if got != test.want {
			t.Errorf("%T of %q is %q, want %q", test.value, test.text, got, test.want)
		}
	}
}
