package tui

import (
	"context"

	"mkbundle/runtime/internal/engine"
)

func (c *Chat) modelNames() []string {
	if c.Models == nil {
		return []string{c.Model}
	}
	return c.Models()
}

// model keeps the conversation. The new model brings its settings, and its
// system prompt unless the user has set one.
func (c *Chat) model(ctx context.Context, name string) error {
	if name == "" || c.Switch == nil {
		for _, other := range c.modelNames() {
			use := ""
			if other == c.Model {
				use = "in use"
			}
			c.list(Line(other), use)
		}
		return nil
	}
	before, system := c.Model, c.System
	if err := c.Switch(ctx, name); err != nil {
		return err
	}
	if c.Model != before {
		if c.now.system == system {
			c.now.system = c.System
		}
		c.now.forgotten, c.last = 0, engine.Timings{} // its context may be longer
	}
	c.notef("The model is %s.", c.Model)
	return nil
}
