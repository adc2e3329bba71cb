package convert

import (
	"fmt"
	"strings"

	"mkbundle/internal/pretokenizer"
)

func preTokenizerName(steps []*step, wholeWords bool) (string, error) {
	var expressions []pretokenizer.Expression
	var types []string
	for _, s := range steps {
		expressions, types = append(expressions, s.expressions()...), append(types, s.Type)
	}
	if name := pretokenizer.NameOf(expressions, wholeWords); name != "" {
		return name, nil
	}
	return "", fmt.Errorf("the pre-tokenizer %.80q cuts text in an unknown way", strings.Join(types, ", "))
}

// expressions returns those whose matches the step sets apart.
func (s *step) expressions() []pretokenizer.Expression {
	switch {
	case s.Type == "ByteLevel" && !s.AddPrefixSpace && s.UseRegex != nil && !*s.UseRegex:
		return nil
	case s.Type == "ByteLevel" && !s.AddPrefixSpace:
		return []pretokenizer.Expression{pretokenizer.GPT2}
	case s.Type == "Digits" && s.IndividualDigits:
		return []pretokenizer.Expression{pretokenizer.Digit}
	// Keeping only the matches is the same, for patterns that match everything.
	case s.Type == "Split" && (s.Behavior == "Isolated" && !s.Invert || s.Behavior == "Removed" && s.Invert && strings.HasSuffix(s.Pattern.Regex, `|\s+`)):
		return []pretokenizer.Expression{pretokenizer.Expression(s.Pattern.Regex)}
	}
	return []pretokenizer.Expression{"unknown"}
}
