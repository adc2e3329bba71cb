package converttest

import (
	"strings"
	"testing"

	"mkbundle/internal/quant"
)

// An Adapter holds tensors by the names that PEFT saves them under.
type Adapter map[string]Tensor

// Adapt adds a pair of matrices for a module with weights of that shape.
func (a Adapter) Adapt(module string, rank, rows, columns int) {
	name := "base_model.model." + module
	if IsEmbedding(module) {
		a[name+".lora_embedding_A"], a[name+".lora_embedding_B"] = NewTensor(name+"A", rank, rows), NewTensor(name+"B", columns, rank)
	} else {
		a[name+".lora_A.weight"], a[name+".lora_B.weight"] = NewTensor(name+"A", rank, columns), NewTensor(name+"B", rows, rank)
	}
}

// IsEmbedding tells a table from a linear layer.
func IsEmbedding(module string) bool {
	return strings.Contains(module, "embed_tokens") || strings.HasSuffix(module, "_embeddings")
}

// Folder returns the adapter's files. settings are further members of its configuration, in JSON.
func (a Adapter) Folder(t testing.TB, settings string) Folder {
	t.Helper()
	return Folder{
		"adapter_config.json":       []byte(`{"peft_type": "LORA", ` + settings + `}`),
		"adapter_model.safetensors": Safetensors(t, quant.F32, a),
	}
}
