package flags

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/tui"
)

// ChatSettings binds flags to a running chat, so that /set has their names and checks.
func ChatSettings(c *tui.Chat) (settings []tui.Setting) {
	g := newGroup("", func(g *flagGroup) {
		defineSampling(g, &c.Request.Sampling)
		g.integer(&c.Request.MaxTokens, "--n-predict --max-tokens", c.Request.MaxTokens, -1, unbounded, "")
		g.Var((*effortValue)(&c.Effort), g.spelled("--reasoning --reasoning-effort"), "")
	})
	g.VisitAll(func(flag *pflag.Flag) {
		s := tui.Setting{Value: flag.Value}
		for _, spelling := range g.spellings[flag.Name] {
			if name, isLong := strings.CutPrefix(spelling, "--"); isLong {
				s.Names = append(s.Names, name)
			}
		}
		settings = append(settings, s)
	})
	return settings
}

type effortValue string

func (v *effortValue) Set(text string) error {
	if text == "off" {
		text = chat.EffortOff
	}
	if !slices.Contains([]string{chat.EffortOn, chat.EffortOff, "low", "medium", "high"}, text) {
		return errors.New("want on, off, low, medium or high")
	}
	*v = effortValue(text)
	return nil
}

func (v *effortValue) String() string { return cmp.Or(string(*v), "the model's default") }

func (*effortValue) Type() string { return "EFFORT" }
