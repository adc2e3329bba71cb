package convert

import (
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/quant"
)

func TestAHeadNeverKeepsAModelFromConverting(t *testing.T) {
	for _, c := range []struct {
		fixture, old, replacement string
		note                      string // empty if the head is kept
	}{
		{"qwen35-mtp", `"mtp.norm.weight"`, `"mtp.layers.1.input_layernorm.weight": [64], "mtp.norm.weight"`, ""},
		{"qwen35-mtp", `"mtp.layers.0.mlp.up_proj.weight"`, `"mtp.layers.0.mlp.up_proj.qweight"`, "up_proj.weight is missing"},
		{"qwen35-mtp", `"mtp.fc.weight": [64, 128]`, `"mtp.fc.weight": [64, 64]`, "has the shape"},
		{"glm4moelite-mtp", `"model.layers.2.enorm.weight"`, `"model.layers.2.shared_head.head.weight": [304, 64], "model.layers.2.enorm.weight"`, ""},
		{"glm4moelite-mtp", `"model.layers.2.shared_head.norm.weight"`, `"model.layers.2.final_layernorm.weight"`, "norm.weight is missing"},
	} {
		folder := converttest.NewFolder(t, "testdata/"+c.fixture, 1)
		replace("fixture.json", c.old, c.replacement)(t, folder)
		newWeights(t, folder)
		plan := must(NewPlan(t.Context(), Directory(folder.Write(t)), Options{Type: quant.Q8_0}))(t)
		file := must(carryOut(t, plan))(t)
		family, _ := file.Metadata.String("general.architecture")
		blocks := map[string]bool{}
		for _, tensor := range file.Tensors {
			if rest, inBlock := strings.CutPrefix(tensor.Name, "blk."); inBlock {
				number, _, _ := strings.Cut(rest, ".")
				blocks[number] = true
			}
		}
		if count := file.Metadata[family+".block_count"]; count != uint32(len(blocks)) {
			t.Errorf("%s: block_count is %v, with tensors of %d blocks", c.replacement, count, len(blocks))
		}
		_, kept := file.Metadata[family+".nextn_predict_layers"]
		if notes := strings.Join(plan.Notes, "\n"); kept != (c.note == "") || kept != (notes == "") || !strings.Contains(notes, c.note) {
			t.Errorf("%s: kept is %v, with the notes %q; want %q", c.replacement, kept, notes, c.note)
		}
	}
}
