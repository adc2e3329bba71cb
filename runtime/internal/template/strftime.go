package template

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// strftime formats a time as glibc does in the C locale. An unknown directive stands for itself.
func strftime(t time.Time, format string) string {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(format, "%")
		b.WriteString(before)
		checkTextSize(b.Len())
		if !found {
			return b.String()
		}
		directive, unpadded := strings.CutPrefix(after, "-")
		field, ok := timeField(t, directive[:min(1, len(directive))])
		switch {
		case !ok:
			field, format = "%", after
		case unpadded:
			field, format = cmp.Or(strings.TrimLeft(field, "0 "), "0"), directive[1:]
		default:
			format = directive[1:]
		}
		b.WriteString(field)
	}
}

var timeLayouts = map[string]string{
	"a": "Mon", "A": "Monday", "b": "Jan", "h": "Jan", "B": "January",
	"d": "02", "e": "_2", "j": "002", "m": "01", "y": "06", "Y": "2006",
	"H": "15", "I": "03", "M": "04", "S": "05", "p": "PM",
	"c": time.ANSIC, "D": "01/02/06", "x": "01/02/06", "F": time.DateOnly,
	"R": "15:04", "T": time.TimeOnly, "X": time.TimeOnly,
	"n": "\n", "t": "\t", "%": "%",
	"z": "", "Z": "", // the time that transformers formats has no zone
}

func timeField(t time.Time, directive string) (string, bool) {
	switch directive {
	case "f":
		return fmt.Sprintf("%06d", t.Nanosecond()/1000), true
	case "w":
		return fmt.Sprint(int(t.Weekday())), true
	case "u":
		return fmt.Sprint(cmp.Or(int(t.Weekday()), 7)), true
	case "V":
		_, week := t.ISOWeek()
		return fmt.Sprintf("%02d", week), true
	}
	layout, ok := timeLayouts[directive]
	return t.Format(layout), ok
}
