package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/argfile"
	"mkbundle/internal/gguf"
	"mkbundle/internal/progress"
	"mkbundle/internal/units"
)

// An inspection is what inspect finds. Its JSON form is documented in docs/bundles.md.
type inspection struct {
	Format       int                       `json:"format"`
	Runtimes     []runtimeSummary          `json:"runtimes"`
	Model        modelSummary              `json:"model"`
	Weights      []weightsSummary          `json:"weights"`
	Arguments    []string                  `json:"arguments"`
	SystemPrompt string                    `json:"system_prompt,omitempty"`
	Members      map[string]bundler.Digest `json:"members"`
	WeightsFile  string                    `json:"weights_file,omitempty"`
	Signer       string                    `json:"signer,omitempty"`
}

type runtimeSummary struct {
	Target  string `json:"target"`
	Version string `json:"version"`
	Size    int    `json:"size"`
}

type weightsSummary struct {
	Name      string       `json:"name,omitempty"`
	Role      bundler.Role `json:"role"`
	Owner     string       `json:"owner,omitempty"`
	Arguments []string     `json:"arguments,omitempty"`
	Member    string       `json:"member"`
	File      string       `json:"file,omitempty"`
	Model     modelSummary `json:"model"`
}

type modelSummary struct {
	Name         string         `json:"name,omitempty"`
	Architecture string         `json:"architecture"`
	License      string         `json:"license,omitempty"`
	Parameters   int64          `json:"parameters"`
	Context      int            `json:"context"`
	Types        map[string]int `json:"bytes_by_type"`
}

func inspectFlags(asJSON *bool) *pflag.FlagSet {
	flags := newFlags("inspect")
	flags.BoolVar(asJSON, "json", false, "print one JSON object, which lists every member")
	return flags
}

func inspect(arguments []string) error {
	var asJSON bool
	path, err := oneBundle(inspectFlags(&asJSON), arguments)
	if err != nil {
		return err
	}
	b, err := bundler.Open(path)
	if err != nil {
		return err
	}
	defer b.Close()
	i, err := newInspection(b)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(i)
	}
	_, err = fmt.Print(i.text())
	return err
}

func newInspection(b *bundler.Bundle) (*inspection, error) {
	s, err := readSettings(b, func(name string) bool { return name == systemMember })
	if err != nil {
		return nil, err
	}
	i := &inspection{
		Format: b.Format, Arguments: b.Args, SystemPrompt: string(s.files[systemMember]),
		Members: b.Members, WeightsFile: b.WeightsFile, Signer: showKey(b.Signer),
	}
	for _, r := range b.Runtimes {
		i.Runtimes = append(i.Runtimes, runtimeSummary{r.Target, r.Version, len(r.Executable)})
	}
	for _, w := range b.Weights {
		model, err := summarize(w.Data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.Member(), err)
		}
		i.Weights = append(i.Weights, weightsSummary{w.Name, w.Role, w.Owner, w.Args, w.Member(), w.File, model})
	}
	i.Model = i.Weights[slices.IndexFunc(b.Weights, func(w bundler.Weights) bool { return w.Role == bundler.RoleModel })].Model
	return i, nil
}

func summarize(model []byte) (modelSummary, error) {
	m := modelSummary{Types: map[string]int{}}
	file, err := gguf.Parse(model)
	if err != nil {
		return m, err
	}
	// What the file lacks stays empty.
	m.Name, _ = file.Metadata.String("general.name")
	m.Architecture, _ = file.Metadata.String("general.architecture")
	m.License, _ = file.Metadata.String("general.license")
	m.Context, _ = file.Metadata.Int(m.Architecture + ".context_length")
	for _, tensor := range file.Tensors {
		count := int64(1)
		for _, length := range tensor.Shape {
			count *= int64(length)
		}
		m.Parameters += count
		m.Types[tensor.Type.String()] += tensor.Bytes()
	}
	return m, nil
}

func (w weightsSummary) describe(row func(label, format string, arguments ...any), digest bundler.Digest) {
	m, title := w.Model, ""
	if w.Owner != "" {
		title = fmt.Sprintf("%s, the %s of %s: ", w.Name, w.Role, w.Owner)
	} else if w.Name != "" {
		title = w.Name + ": "
	}
	types := slices.SortedFunc(maps.Keys(m.Types), func(a, b string) int { return cmp.Or(m.Types[b]-m.Types[a], strings.Compare(a, b)) })
	row("Model", "%s%s (%s), %d parameters, context of %d tokens", title, cmp.Or(m.Name, "unnamed"), m.Architecture, m.Parameters, m.Context)
	row("Weights", "%s in %s", units.Bytes(digest.Size), strings.Join(types, ", "))
	row("", "SHA-256 %s", digest.SHA256)
	if w.File != "" {
		row("", "kept in %s", w.File)
	}
	if m.License != "" {
		row("License", "%s", m.License)
	}
	template, arguments := argfile.Cut(w.Arguments, textFlags[templateMember])
	if template != "" {
		row("Template", "its own, %s", units.Bytes(len(template)))
	}
	if len(arguments) > 0 {
		row("Runs with", "%s", quoteArguments(arguments))
	}
}

func (i *inspection) text() string {
	var b strings.Builder
	row := func(label, format string, arguments ...any) {
		fmt.Fprintf(&b, "%-11s%s\n", label, progress.Printable(fmt.Sprintf(format, arguments...)))
	}
	for _, w := range i.Weights {
		w.describe(row, i.Members[w.Member])
	}
	for _, r := range i.Runtimes {
		row("Runtime", "mkbundle %s for %s, %s", r.Version, r.Target, units.Bytes(r.Size))
	}
	row("Arguments", "%s", cmp.Or(quoteArguments(i.Arguments), "none"))
	if i.SystemPrompt != "" {
		row("System", "%q", i.SystemPrompt)
	}
	kernels := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(i.Members)) {
		if folder, _, _ := strings.Cut(name, "/"); isKernelMember(name) {
			kernels[folder]++
		} else if name != argsMember && !slices.ContainsFunc(i.Weights, func(w weightsSummary) bool { return w.Member == name }) {
			row("File", "%s, %s", name, units.Bytes(i.Members[name].Size))
		}
	}
	row("Kernels", "%d source files and %d of PTX, besides what the runtime embeds", kernels["kernels"], kernels["ptx"])
	if i.Signer == "" {
		row("Signature", "none")
	} else {
		row("Signature", "claims the key %s; verify --key checks it", i.Signer)
	}
	return b.String()
}
