package bundler

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Role says what a weight file is for.
type Role string

// The roles.
const (
	RoleModel     Role = "model"     // serves requests
	RoleProjector Role = "projector" // turns pictures or sound into its owner's input
	RoleDraft     Role = "draft"     // proposes tokens for its owner
)

// A Label describes one of a bundle's weight files.
type Label struct {
	// Name is empty only for the one model of a format 1 bundle. See CheckName.
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Owner names the model that a projector or a draft belongs to.
	Owner string `json:"owner,omitempty"`
	// Args apply to this file alone. They override the bundle's defaults.
	Args []string `json:"args,omitempty"`
}

// A Source is a weight file on its way into a bundle.
type Source struct {
	Label
	Content io.WriterTo // a GGUF file; it is streamed and not inspected
	Size    int64       // exactly what Content writes
}

// Weights is a weight file of an open bundle.
type Weights struct {
	Label
	Data []byte // the GGUF file, mapped in place
	File string // the path of Data if that is not in the bundle's own file
}

// Member returns the name of the weight file in the archive and in Bundle.Members.
func (l Label) Member() string {
	if l.Name == "" {
		return modelName
	}
	return path.Join("models", l.Name, modelName)
}

// CheckName reports why a weight file cannot have a name.
func CheckName(name string) error {
	const maxNameBytes = 96
	isForeign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, isForeign) || strings.Trim(name, ".-") != name {
		return fmt.Errorf("%.100q cannot be a model's name: use up to %d bytes of letters, digits and _, with . and - between them", name, maxNameBytes)
	}
	return nil
}

// formatFor returns the oldest format that can describe the weight files.
func formatFor(labels []Label) int {
	if len(labels) == 1 && labels[0].Name == "" && labels[0].Role == RoleModel && labels[0].Owner == "" && len(labels[0].Args) == 0 {
		return 1
	}
	return 2
}

// checkLabels holds for the list of a format 2 bundle.
func checkLabels(labels []Label) error {
	if len(labels) == 0 {
		return errors.New("a bundle needs a model")
	} else if len(labels) > maxWeights {
		return fmt.Errorf("a bundle holds at most %d weight files", maxWeights)
	}
	for i, l := range labels {
		if err := CheckName(l.Name); err != nil {
			return err
		}
		hasOwner := slices.ContainsFunc(labels, func(other Label) bool { return other.Role == RoleModel && other.Name == l.Owner })
		switch {
		// Names become folders, which some file systems compare without case.
		case slices.ContainsFunc(labels[:i], func(other Label) bool { return strings.EqualFold(other.Name, l.Name) }):
			return fmt.Errorf("two weight files have the name %s", l.Name)
		case !slices.Contains([]Role{RoleModel, RoleProjector, RoleDraft}, l.Role):
			return fmt.Errorf("%s has the unknown role %.40q", l.Name, l.Role)
		case l.Role == RoleModel && l.Owner != "":
			return fmt.Errorf("%s is a model, and cannot belong to another", l.Name)
		case l.Role != RoleModel && !hasOwner:
			return fmt.Errorf("the %s %s belongs to %.100q, which is no model of the bundle", l.Role, l.Name, l.Owner)
		}
		if err := checkArguments(l.Args); err != nil {
			return fmt.Errorf("%s: %w", l.Name, err)
		}
	}
	return nil
}

func checkArguments(arguments []string) error {
	for _, argument := range arguments {
		if !utf8.ValidString(argument) {
			return fmt.Errorf("the default argument %.40q is not valid UTF-8", argument)
		}
	}
	return nil
}
