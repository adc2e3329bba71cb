package editor

import (
	"bufio"
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

type keyName int

const (
	ignored keyName = iota
	typed
	enter
	newLine
	tab
	left
	right
	up
	down
	wordLeft
	wordRight
	home
	end
	backspace
	deleteNext
	killWord
	killToStart
	killToEnd
	yank
	clearScreen
	interrupt
	endOfInput
	suspend
)

// A key is a key press, or a whole paste.
type key struct {
	name keyName
	text string
}

// Bracketed paste: when asked to, a terminal puts marks around pasted text.
const (
	markPastes, unmarkPastes = "\x1b[?2004h", "\x1b[?2004l"
	pasteStart, pasteEnd     = "\x1b[200~", "\x1b[201~"
)

const escape = '\x1b'

func control(letter rune) string { return string(letter & 0x1f) }

// What is typed before the first prompt arrives with "\n" for Enter.
var keyNames = map[string]keyName{
	"\r": enter, "\n": enter, "\x1b\r": newLine, "\x1b\n": newLine, "\x1b[13;2u": newLine, "\t": tab,

	"\x1b[D": left, control('B'): left, "\x1b[C": right, control('F'): right,
	"\x1b[A": up, control('P'): up, "\x1b[B": down, control('N'): down,
	"\x1b[1;5D": wordLeft, "\x1b[1;3D": wordLeft, "\x1bb": wordLeft,
	"\x1b[1;5C": wordRight, "\x1b[1;3C": wordRight, "\x1bf": wordRight,
	"\x1b[H": home, "\x1b[1~": home, "\x1b[7~": home, control('A'): home,
	"\x1b[F": end, "\x1b[4~": end, "\x1b[8~": end, control('E'): end,

	"\x7f": backspace, control('H'): backspace, "\x1b[3~": deleteNext,
	control('W'): killWord, "\x1b\x7f": killWord, control('U'): killToStart, control('K'): killToEnd, control('Y'): yank,

	control('L'): clearScreen, control('C'): interrupt, control('D'): endOfInput, control('Z'): suspend,
}

func readKey(input *bufio.Reader) (key, error) {
	r, _, err := input.ReadRune()
	switch {
	case err != nil:
		return key{}, err
	case !unicode.IsControl(r):
		return key{typed, string(r) + readText(input)}, nil
	case r != escape:
		return key{name: keyNames[string(r)]}, nil
	}
	sequence, err := readSequence(input)
	if sequence == pasteStart {
		return readPaste(input)
	}
	return key{name: keyNames[sequence]}, err
}

// readText reads the whole characters that have come already, up to the next key. Inserting
// them one by one would take quadratic time.
func readText(input *bufio.Reader) string {
	waiting, _ := input.Peek(input.Buffered())
	if end := bytes.IndexFunc(waiting, func(r rune) bool { return unicode.IsControl(r) || r == utf8.RuneError }); end >= 0 {
		waiting = waiting[:end]
	}
	text := string(waiting)
	_, _ = input.Discard(len(text)) // It is in the buffer.
	return text
}

// readSequence reads what follows an escape. If that is no sequence, the user
// pressed Esc itself, and the next key is left alone.
func readSequence(input *bufio.Reader) (string, error) {
	first, err := input.ReadByte()
	if err != nil {
		return "", err
	}
	if first != '[' && first != 'O' {
		if sequence := string([]byte{escape, first}); keyNames[sequence] != ignored {
			return sequence, nil
		}
		return "", input.UnreadByte()
	}
	for sequence := []byte{escape, '['}; ; {
		next, err := input.ReadByte()
		sequence = append(sequence, next)
		if isParameter := ' ' <= next && next <= '?'; err != nil || !isParameter {
			return string(sequence), err
		}
	}
}

func readPaste(input *bufio.Reader) (key, error) {
	var text []byte
	for !bytes.HasSuffix(text, []byte(pasteEnd)) {
		part, err := input.ReadBytes('~')
		if err != nil {
			return key{}, err
		}
		text = append(text, part...)
	}
	return key{typed, strings.NewReplacer(pasteEnd, "", "\r\n", "\n", "\r", "\n").Replace(string(text))}, nil
}
