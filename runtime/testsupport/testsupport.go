// Package testsupport lets mkbundle's generator of test models, which lies outside
// runtime, reach the model builder. It is no part of the API: its types are internal.
package testsupport

import (
	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/model"
)

// ListTensors is model.ListTensors.
func ListTensors(f *gguf.File, has func(name string) bool, rows func(name string) int) error {
	return model.ListTensors(f, has, rows)
}
