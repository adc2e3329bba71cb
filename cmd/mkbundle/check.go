package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"mkbundle/bundler"
	"mkbundle/internal/argfile"
	"mkbundle/internal/mmap"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// findings are all that packing needs of a weight file's header.
type findings struct {
	size           int64
	types          []string // of its matrices, some more than once
	firstArguments string   // with which to try a model
}

// survey checks that a model would run with the defaults and its own arguments.
func survey(ctx context.Context, p *part, defaults []string) (f findings, err error) {
	// Each header takes tens of megabytes to check, which need not add up.
	defer debug.FreeOSMemory()
	var head []byte
	if p.Role == bundler.RoleModel {
		head, f.size, err = checkModel(ctx, p.model, p.origin, slices.Concat(defaults, p.Args))
	} else {
		head, f.size, err = p.model.Head(ctx)
	}
	if err != nil {
		return f, err
	}
	defer mmap.Evict(head)
	f.firstArguments = runtime.FirstArguments(head, f.size)
	if f.types, err = matrixTypes(head, f.size); err != nil {
		return f, fmt.Errorf("%s: %w", p.origin, err)
	}
	return f, nil
}

// checkTemplate refuses a model that would chat in a format that it does not know.
func (p *part) checkTemplate(defaults []string) error {
	if template, _ := argfile.Cut(slices.Concat(defaults, p.Args), spellingsOf(templateMember, nil)...); p.noTemplate == nil || template != "" {
		return nil
	}
	return fmt.Errorf("%s: %w; give it the chat_template.jinja of its Hugging Face repository with --chat-template-file", p.origin, p.noTemplate)
}

// checkModel refuses a model that the runtime could not run. It returns the
// start and the size of the model's file.
func checkModel(ctx context.Context, model source.Model, label string, defaults []string) (head []byte, size int64, err error) {
	if head, size, err = model.Head(ctx); err != nil {
		return nil, 0, err
	}
	if err := runtime.Check(head, size, defaults); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", label, err)
	}
	return head, size, nil
}
