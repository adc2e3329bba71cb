package cli

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/notices"
	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/modelfile"
	"mkbundle/runtime/internal/tui"
)

// printLicenses prints the notices of the runtime's dependencies, and then all that is known of the models' licences.
func (a *app) printLicenses(ctx context.Context) error {
	weights, name := a.Weights, a.Name
	if weights == nil && a.Model != nil {
		weights = modelfile.Lone(a.Model)
	} else if weights == nil && a.options.Weights != "" {
		mapped, ownName, err := a.mapWeights(ctx, a.options.Weights)
		if err != nil {
			return err
		}
		weights, name = modelfile.Lone(mapped), ownName
	}

	var b strings.Builder
	section := func(title, text string) {
		fmt.Fprintf(&b, "\n%[1]s\n%[2]s\n%[1]s\n\n%[3]s\n", strings.Repeat("=", 80), title, text)
	}
	for _, w := range weights {
		if text := licenseInHeader(w.Data); text != "" {
			section("The model "+cmp.Or(w.Name, name), text)
		}
	}
	for _, member := range a.licenseMembers() {
		data, err := fs.ReadFile(a.Members, member)
		if err != nil {
			return err
		}
		text, err := textfile.Read(strings.NewReader(string(data)))
		if err != nil {
			text = strings.ToValidUTF8(string(data), "\uFFFD") // It is carried byte for byte, in any encoding.
		}
		section("The model's "+member, text)
	}
	if b.Len() == 0 && weights != nil && a.Members == nil {
		section("The model", "Its header names no licence. A bundle of it would carry one that comes beside it.")
	} else if b.Len() == 0 && weights != nil {
		section("The model", "It came with no licence. Look where it was published.")
	}
	_, err := fmt.Fprint(tui.NewWriter(a.Stdout), notices.Text, b.String())
	return err
}

func (a *app) licenseMembers() (members []string) {
	if a.Members == nil {
		return nil
	}
	for _, pattern := range []string{"LICENSE*", "NOTICE*", "models/*/LICENSE*"} {
		matches, _ := fs.Glob(a.Members, pattern) // The patterns are sound.
		members = append(members, matches...)
	}
	return members
}

func licenseInHeader(weights []byte) string {
	file, err := gguf.Parse(weights)
	if err != nil {
		return ""
	}
	var lines []string
	for _, key := range []string{"general.license", "general.license.name", "general.license.link"} {
		if value, _ := file.Metadata.String(key); value != "" {
			lines = append(lines, key+": "+value)
		}
	}
	return strings.Join(lines, "\n")
}
