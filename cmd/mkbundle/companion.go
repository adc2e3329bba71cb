package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/source"
)

// A companion is a file that belongs to a model. companionWords name its flags, and end its own name.
var companionWords = map[bundler.Role]string{bundler.RoleProjector: "mmproj", bundler.RoleDraft: "draft"}

// companionFlags choose the companions of one role.
type companionFlags struct {
	role    bundler.Role
	given   []named
	decline bool
}

func (f *companionFlags) register(flags *pflag.FlagSet, role bundler.Role, giveUsage, declineUsage string) {
	f.role = role
	flags.Func(companionWords[role], giveUsage, func(text string) error {
		if f.given = append(f.given, cutName(text)); cutName(text).value == "" {
			return fmt.Errorf("it names no %s", role)
		}
		return nil
	})
	flags.BoolVar(&f.decline, "no-"+companionWords[role], false, declineUsage)
}

func (f *companionFlags) paths() (paths []string) {
	for _, given := range f.given {
		paths = append(paths, given.value)
	}
	return paths
}

// byModel returns the argument that each model was given.
func (f *companionFlags) byModel(l *lineup) (map[*part]string, error) {
	chosen := map[*part]string{}
	for _, given := range f.given {
		i := slices.Index(l.parts, l.models()[0])
		if given.name != "" {
			i = l.index(given.name)
		}
		if i < 0 || l.parts[i].Role != bundler.RoleModel || given.name == "" && len(l.models()) > 1 {
			return nil, usagef("--%s must say which model it is for, as in NAME=FILE; the bundle holds %s", companionWords[f.role], l.names())
		}
		chosen[l.parts[i]] = given.value
	}
	return chosen, nil
}

func companionName(model string, role bundler.Role) string {
	return nameFrom(model[:min(len(model), 48)] + "-" + companionWords[role])
}

func (l *lineup) companion(model *part, role bundler.Role) *part {
	i := slices.IndexFunc(l.parts, func(p *part) bool { return p.Role == role && p.Owner == model.Name })
	if i < 0 {
		return nil
	}
	return l.parts[i]
}

// setCompanion replaces a model's companion, or with nil drops it.
func (l *lineup) setCompanion(model *part, role bundler.Role, file source.Model, origin string) error {
	if old := l.companion(model, role); old != nil {
		l.remove(old)
	}
	if file == nil {
		return nil
	}
	model.Name = model.name()
	p := &part{Label: bundler.Label{Name: companionName(model.Name, role), Role: role, Owner: model.Name}, model: file, origin: origin}
	if i := l.index(p.Name); i >= 0 {
		return nameTaken(l.parts[i], p)
	}
	l.parts = slices.Insert(l.parts, slices.Index(l.parts, model)+1, p)
	return nil
}

// checkCompanion gives check the start and the size of each file.
func checkCompanion(ctx context.Context, model, file source.Model, check func([]byte, int64, []byte, int64) error) error {
	modelHead, modelSize, err := model.Head(ctx)
	if err != nil {
		return err
	}
	head, size, err := file.Head(ctx)
	if err != nil {
		return err
	}
	return check(modelHead, modelSize, head, size)
}
