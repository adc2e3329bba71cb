package tui

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/suggest"
)

// A Setting is a flag that /set can change during a chat.
type Setting struct {
	// Names has the usual name first.
	Names []string
	Value interface {
		String() string
		Set(string) error
	}
}

func (c *Chat) settingNames() (names []string) {
	for _, s := range c.Settings {
		names = append(names, s.Names[0])
	}
	return names
}

func (c *Chat) set(_ context.Context, argument string) error {
	words := strings.Fields(strings.NewReplacer("=", " ", "_", "-").Replace(strings.TrimLeft(argument, "-")))
	if len(words) == 0 {
		for _, s := range c.Settings {
			c.list(s.Names[0], s.Value.String())
		}
		return nil
	}
	i := slices.IndexFunc(c.Settings, func(s Setting) bool { return slices.Contains(s.Names, words[0]) })
	if i < 0 {
		if guess := suggest.Closest(words[0], c.settingNames()); guess != "" {
			return fmt.Errorf("there is no setting %s; did you mean %s?", words[0], guess)
		}
		return fmt.Errorf("there is no setting %.60s; /set lists them", words[0])
	}
	s := c.Settings[i]
	if value := strings.Join(words[1:], " "); value != "" {
		if err := s.Value.Set(value); err != nil {
			return fmt.Errorf("%s %.60q: %w", words[0], value, err)
		}
	}
	c.notef("%s is %s.", s.Names[0], s.Value)
	return nil
}
