package flags

import (
	"slices"

	"mkbundle/internal/argfile"
)

// The flags that each model of a bundle can have a value of its own for: whole
// groups, and single flags of the others.
var modelGroups = []string{"System prompt", "Chat template", "Generation", "Constrained output", "Embeddings"}

const modelFlags = "image-max-tokens no-mmproj ctx-size ubatch-size cache-type-k cache-type-v no-speculation alias parallel n-gpu-layers no-kv-offload n-cpu-moe cpu-moe"

// SplitDefaults divides default arguments into a model's own and those of the
// process, such as the mode and the port. It drops those that have no effect.
func SplitDefaults(defaults []string) (own, shared []string, err error) {
	o := newOptions()
	packed, err := o.applyDefaults(defaults)
	if err != nil {
		return nil, nil, err
	}
	shared = slices.Clone(packed.words)
	var pinned []string
	for _, a := range packed.flags {
		group, flag := o.lookup(a.spelling, packed.mode)
		words := []string{a.spelling, a.value}
		if flag.NoOptDefVal == a.value && a.value != "" {
			words = words[:1]
		} else if flag.NoOptDefVal != "" {
			words = []string{a.spelling + "=" + a.value}
		}
		isOwn := slices.Contains(modelGroups, group.title) || spelledAs(modelFlags, flag.Name)
		if isOwn {
			own = append(own, words...)
		}
		if a.pinned { // Only the bundle's defaults can pin.
			pinned = append(pinned, words...)
		} else if !isOwn {
			shared = append(shared, words...)
		}
	}
	if len(pinned) > 0 {
		shared = slices.Concat(shared, []string{argfile.Rest}, pinned)
	}
	return own, shared, nil
}
