package model

import (
	"testing"

	"mkbundle/internal/testmodel"
)

func TestTestModelsLoad(t *testing.T) {
	for _, name := range testmodel.Architectures() {
		if _, err := Load(testmodel.File(testmodel.Options{Architecture: name, Rerank: true}), Options{}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
