package flags

import (
	"fmt"
	"math"
	"strings"
	"time"

	"mkbundle/runtime/internal/registry"
)

// modelsOptions say which models a server has, and when they leave memory.
type modelsOptions struct {
	Folder                     string
	maxLoaded, mebibytes, idle int
}

const (
	// folderIdle is how many seconds an unused model stays when a folder is served.
	folderIdle = 300
	unsetIdle  = math.MinInt
)

func (o *modelsOptions) define(g *flagGroup) {
	g.StringVar(&o.Folder, g.spelled("--models-dir"), "", "also serve the bundles and GGUF files in `FOLDER`, each loaded on first use")
	g.integer(&o.maxLoaded, "--models-max", 0, 0, unbounded, "keep at most `N` models loaded (default: as many as fit)")
	g.integer(&o.mebibytes, "--models-memory", 0, 0, unbounded, "let the loaded models take `N` MiB of RAM together (default: what is available at the start)")
	g.integer(&o.idle, "--sleep-idle-seconds", unsetIdle, -1, unbounded,
		fmt.Sprintf("unload a model after `N` idle seconds; -1 never does (default: %d with --models-dir, otherwise -1)", folderIdle))
}

// Registry returns when models leave.
func (o *modelsOptions) Registry() registry.Options {
	idle := o.idle
	if idle == unsetIdle && o.Folder != "" {
		idle = folderIdle
	}
	return registry.Options{Budget: int64(o.mebibytes) << 20, MaxLoaded: o.maxLoaded, Idle: time.Duration(max(idle, 0)) * time.Second}
}

// ForForeignFile returns the options with which to read the arguments of a bundle other than
// the running one. The files that those name can only be its members, and --alias is not for it.
func (o *Options) ForForeignFile() *Options {
	foreign := *o
	foreign.foreign = true
	return &foreign
}

const aliasSpellings = "-a --alias"

// ForModel returns the options of one model: those of the same command line, with the defaults
// of the model's bundle, and its own arguments over those. The mode stays the same.
func (o *Options) ForModel(defaults, own []string, isFirst bool) (*Options, error) {
	m := newOptions()
	m.mode, m.start = o.mode, o.start
	if err := m.applyEnvironment(o.environment); err != nil {
		return nil, err
	}
	packed, err := m.applyDefaults(defaults)
	if err != nil {
		return nil, err
	}
	ownLayer, err := m.applyDefaults(own)
	if err != nil {
		return nil, err
	}
	alias := m.Server.Alias
	if o.foreign {
		m.keepToMembers(packed)
		m.keepToMembers(ownLayer)
	}
	if _, err := m.apply(o.user.flags, m.start); err != nil {
		return nil, err
	}
	// What another bundle pins is only its default here.
	if !o.foreign {
		if err := m.applyPinned(packed, o.user); err != nil {
			return nil, err
		}
	}
	m.dropUnused()

	// A name that is not the model's own can be for one model only.
	switch {
	case m.start.name != ModeServer:
		m.Server.Alias = ""
	case isFirst && !o.foreign:
	case ownLayer.has(aliasSpellings), isFirst && packed.has(aliasSpellings):
		m.Server.Alias = alias
	default:
		m.Server.Alias = ""
	}
	return m, nil
}

// keepToMembers makes the files that a layer has named members of its bundle, so
// that serving a stranger's bundle puts none of the user's files into a prompt.
func (o *Options) keepToMembers(l layer) {
	for spellings, text := range map[string]*Text{
		systemFileSpellings: &o.system, "--chat-template-file": &o.template.source, "--grammar-file -jf --json-schema-file": &o.template.format.source,
	} {
		if text.isFile && l.has(spellings) {
			text.value = memberPrefix + strings.TrimPrefix(text.value, memberPrefix)
		}
	}
}
