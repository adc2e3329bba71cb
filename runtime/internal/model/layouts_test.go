package model_test

import (
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// These changes reorder the rows of particular goldens.

// rowsOf takes a tensor out of the file, and returns its rows.
func rowsOf(f *gguf.File, name string) [][]float32 {
	t := take(f, name)
	values := make([]float32, t.Values())
	quant.Decode(t.Type, values, t.Data)
	return slices.Collect(slices.Chunk(values, t.Shape[0]))
}

func addRows(f *gguf.File, name string, rows [][]float32) {
	f.Tensors = append(f.Tensors, recipe{Shape: []int{len(rows[0]), len(rows)}, Values: slices.Concat(rows...)}.tensor(name))
}

// groupDeltaInputs gives qwen3next the matrix that transformers has, which the first converter copied.
func groupDeltaInputs(f *gguf.File) {
	const groups, key, values = 2, 16, 32
	for _, prefix := range prefixesOf(f, "attn_gate.weight") {
		var all [][]float32
		qkv, z := rowsOf(f, prefix+"attn_qkv.weight"), rowsOf(f, prefix+"attn_gate.weight")
		for g := range groups {
			all = slices.Concat(all, qkv[g*key:][:key], qkv[(groups+g)*key:][:key], qkv[2*groups*key+g*values:][:values], z[g*values:][:values])
		}
		addRows(f, prefix+"ssm_in.weight", all)
	}
}

// joinLatentMaps does the same for deepseek3.
func joinLatentMaps(f *gguf.File) {
	const heads, rank, plain, values = 4, 32, 24, 16
	for _, prefix := range prefixesOf(f, "attn_k_b.weight") {
		var all [][]float32
		k, v := rowsOf(f, prefix+"attn_k_b.weight"), rowsOf(f, prefix+"attn_v_b.weight")
		for h := range heads {
			for i := range plain {
				var column []float32
				for _, row := range k[h*rank:][:rank] {
					column = append(column, row[i])
				}
				all = append(all, column)
			}
			all = append(all, v[h*values:][:values]...)
		}
		addRows(f, prefix+"attn_kv_b.weight", all)
	}
}

// pairsToHalves parts the rotated pairs in each of glm4's heads.
func pairsToHalves(name string) change {
	const head, pairs = 32, 8
	return func(f *gguf.File) {
		for _, t := range slices.Clone(f.Tensors) {
			if !strings.Contains(t.Name, name+".") {
				continue
			}
			size := len(t.Data) / t.Shape[len(t.Shape)-1]
			for rows := range slices.Chunk(t.Data, head*size) {
				before := slices.Clone(rows)
				for i := range 2 * pairs {
					copy(rows[(i%2*pairs+i/2)*size:], before[i*size:][:size])
				}
			}
		}
	}
}
