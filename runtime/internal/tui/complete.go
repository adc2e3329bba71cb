package tui

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// complete returns the candidates for text[start:]: commands, settings, models or files.
func (c *Chat) complete(text string) (start int, candidates []string) {
	name, argument, hasArgument := strings.Cut(text, " ")
	command, _ := commandNamed(name)
	switch {
	case !hasArgument && strings.HasPrefix(name, "/"):
		candidates = asWords(commandNames())
	case name == "/set":
		start, candidates = len(name)+1, asWords(c.settingNames())
	case name == "/model":
		start, candidates = len(name)+1, c.modelNames()
	case command.argument == fileArgument:
		folder, begun := filepath.Split(argument)
		start, candidates = len(text)-len(begun), fileNames(typedPath(folder+"."), strings.HasPrefix(begun, "."))
	}
	return start, slices.DeleteFunc(candidates, func(candidate string) bool { return !strings.HasPrefix(candidate, text[start:]) })
}

func asWords(names []string) []string {
	for i := range names {
		names[i] += " "
	}
	return names
}

func fileNames(folder string, withHidden bool) (names []string) {
	entries, _ := os.ReadDir(folder) // A folder that cannot be read has no candidates.
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += string(filepath.Separator)
		}
		if withHidden || name[0] != '.' {
			names = append(names, name)
		}
	}
	return names
}

// typedPath reads a path as people type it, or drop it on a terminal: in quotes, or from ~.
func typedPath(path string) string {
	if last := len(path) - 1; last > 0 && path[0] == path[last] && strings.ContainsAny(path[:1], `"'`) {
		return path[1:last]
	}
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return filepath.Join(home, path[1:])
	}
	// To ReadFile a lone dash is standard input, which the chat itself is reading.
	if path == "-" {
		return "./-"
	}
	return path
}
