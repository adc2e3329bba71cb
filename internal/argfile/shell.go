package argfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	errUnclosed = errors.New("a quote is not closed")
	errVariable = errors.New("would be read from the environment at each start, which a bundle does not do")
)

// A splitter cuts text into words by the rules of Cosmopolitan's cosmo_args.
type splitter struct {
	rest string
	word strings.Builder
}

// Split cuts text into words as a shell would, and expands nothing.
func Split(text string) ([]string, error) {
	s := splitter{rest: text}
	var words []string
	for {
		s.rest = strings.TrimLeft(s.rest, spaces)
		switch {
		case s.rest == "":
			return words, nil
		case s.rest[0] == '#':
			_, s.rest, _ = strings.Cut(s.rest, "\n")
		case s.take("\\\n"):
		default:
			line := s.rest
			if err := s.readWord(); err != nil {
				return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:len(text)-len(line)], "\n"), err)
			}
			words = append(words, s.word.String())
		}
	}
}

const spaces = " \t\r\n"

func (s *splitter) take(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *splitter) readWord() (err error) {
	s.word.Reset()
	for err == nil && s.rest != "" && !strings.ContainsAny(s.rest[:1], spaces) {
		switch {
		case s.take("'"):
			literal, rest, closed := strings.Cut(s.rest, "'")
			if !closed {
				return errUnclosed
			}
			s.word.WriteString(literal)
			s.rest = rest
		case s.take(`"`):
			err = s.readQuoted()
		case s.take("\\\n"):
		case len(s.rest) > 1 && s.take(`\`):
			s.copyByte()
		default:
			err = s.readPlain()
		}
	}
	return err
}

func (s *splitter) readQuoted() (err error) {
	for err == nil && !s.take(`"`) {
		switch {
		case s.rest == "" || s.rest == `\`:
			return errUnclosed
		case s.take("\\\n"):
		case s.take(`\`):
			s.readEscape()
		default:
			err = s.readPlain()
		}
	}
	return err
}

var (
	variable     = regexp.MustCompile(`^\$(?:[A-Za-z_]\w*|\{\w+\})`)
	numberEscape = regexp.MustCompile(`^(?:x[[:xdigit:]]{1,2}|[0-3][0-7]{2}|[0-7]{1,2})`)
)

func (s *splitter) readPlain() error {
	if s.rest[0] == '$' && variable.MatchString(s.rest) {
		return fmt.Errorf("%.40s %w", variable.FindString(s.rest), errVariable)
	}
	s.copyByte()
	return nil
}

// readEscape reads what follows a backslash in double quotes.
func (s *splitter) readEscape() {
	const letters, meanings = "abefnrtv\\\"'$`", "\a\b\x1b\f\n\r\t\v\\\"'$`"
	if i := strings.IndexByte(letters, s.rest[0]); i >= 0 {
		s.word.WriteByte(meanings[i])
		s.rest = s.rest[1:]
		return
	}
	number := numberEscape.FindString(s.rest)
	value, err := strconv.ParseUint("0"+number, 0, 8)
	// No argument can hold a zero byte, so that too stays as it is written.
	if err != nil || value == 0 {
		s.word.WriteByte('\\')
		return
	}
	s.word.WriteByte(byte(value))
	s.rest = s.rest[len(number):]
}

func (s *splitter) copyByte() {
	s.word.WriteByte(s.rest[0])
	s.rest = s.rest[1:]
}
