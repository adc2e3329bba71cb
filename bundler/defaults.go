package bundler

import (
	"fmt"
	"io/fs"

	"mkbundle/internal/units"
)

// maxTextBytes limits a member that stands for an argument.
const maxTextBytes = 64 << 20

// Defaults returns the arguments that the bundle starts with: those that its
// system prompt and chat template stand for, and then Args.
func (b *Bundle) Defaults() ([]string, error) {
	var arguments []string
	for _, text := range []struct{ member, flag string }{
		{"system-prompt.txt", "--system-prompt"}, {"chat-template.jinja", "--chat-template"},
	} {
		if _, listed := b.Members[text.member]; !listed {
			continue
		}
		if info, err := fs.Stat(b.Files, text.member); err == nil && uint64(info.Size()) > maxTextBytes {
			return nil, fmt.Errorf("%s is over the limit of %s", text.member, units.Bytes(maxTextBytes))
		}
		data, err := fs.ReadFile(b.Files, text.member)
		if err != nil {
			return nil, damaged(text.member, err)
		}
		if len(data) > 0 {
			arguments = append(arguments, text.flag, string(data))
		}
	}
	return append(arguments, b.Args...), nil
}
