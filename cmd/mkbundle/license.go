package main

import (
	"context"

	"mkbundle/internal/source"
)

// bringLicenses carries the licence that came with each model, unless the bundle has one in that place.
func (p *packing) bringLicenses(ctx context.Context, l *lineup) {
	for _, model := range l.models() {
		member := licenseMember
		if len(l.models()) > 1 {
			member = model.folder() + licenseMember
		}
		if _, has := l.files[member]; has {
			continue
		}
		if license, err := source.LicenseOf(ctx, model.source); err != nil {
			p.notef("The licence of %s is left out: %v. --license carries one.", model.origin, err)
		} else if license != nil {
			l.files[member] = license
		}
	}
}
