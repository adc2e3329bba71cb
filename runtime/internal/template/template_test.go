package template

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// goldenCases maps a template to what Jinja2 renders, or to nil where it raises an error.
func goldenCases(t testing.TB) (cases map[string]*string) {
	if err := json.Unmarshal(readFile(t, "golden.json"), &cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

// render runs source on untrusted variables.
func render(source string, variables []byte) (Text, error) {
	parsed, err := Parse(source)
	if err != nil {
		return Text{}, err
	}
	values, err := ParseJSON(variables, Untrusted)
	if err != nil {
		return Text{}, err
	}
	return parsed.Render(values.(*Dict), time.Date(2026, 3, 5, 7, 8, 9, 0, time.UTC))
}

func TestMatchesJinja2(t *testing.T) {
	variables := readFile(t, "variables.json")
	for source, want := range goldenCases(t) {
		got, err := render(source, variables)
		switch {
		case want == nil && err == nil:
			t.Errorf("%s\n got %q, but Jinja2 raises an error", source, got)
		case want != nil && (err != nil || got.String() != *want):
			t.Errorf("%s\n got %q, %v\nwant %q", source, got, err, *want)
		}
	}
}

func TestWhatOnlyOtherEnginesAllow(t *testing.T) {
	for source, want := range map[string]string{
		`{% set l = [1] %}{{ l.append(2) }} {{ l.extend(l) }} {{ l.pop(0) }} {{ l.pop() }} {{ l }}`: "None None 1 2 [2, 1]",
		`{% set d = {'a': 1} %}{% set _ = d.update({'b': 2}, a=3) %}{{ d }}`:                        "{'a': 3, 'b': 2}",
		`{% set l = [1, 2] %}{% for x in l %}{{ x }}{{ l.pop(0) }}{% endfor %}`:                     "1122",
		`{{ '{"b": 1.0, "a": [null]}'|from_json }}`:                                                 "{'b': 1.0, 'a': [None]}",
		`{{ [1, 0]|select|tojson }} {{ [1, 0]|select|length }}`:                                     "[1] 1",
	} {
		if got, err := render(source, []byte("{}")); err != nil || got.String() != want {
			t.Errorf("%s\n got %q, %v\nwant %q", source, got, err, want)
		}
	}
}

// bracketUntrusted shows the marks of a text.
func bracketUntrusted(text Text) string {
	var b strings.Builder
	for i, c := range []byte(text.String()) {
		if text.HasUntrusted(i, i+1) {
			b.Write([]byte{'\x01', c, '\x02'})
		} else {
			b.WriteByte(c)
		}
	}
	return strings.NewReplacer("\x02\x01", "", "\x01", "«", "\x02", "»").Replace(b.String())
}

func TestUntrustedBytesStayMarked(t *testing.T) {
	const variables = `{"u": " a,é ", "o": {"k": ["v\"<"]}, "j": "[\"x\"]", "f": "<%s>", "g": "{:*>2}"}`
	for source, want := range map[string]string{
		`<{{ u }}>`:                                                     "<« a,é »>",
		`{{ ('<' + u|trim ~ '>') * 2 }}`:                                "<«a,é»><«a,é»>",
		`{{ ('<' + u + '>').split(',')|join('|') }}`:                    "<« a»|«é »>",
		`{{ ('x' + u + 'y').rsplit()|reverse|join }}`:                   "y«a,é»x",
		`{{ ('ab' + u)[1:4] }}{{ ('x' + u)[::-2] }}`:                    "b« a , »",
		`{% for c in 'x' ~ u[1] %}{{ c }}.{% endfor %}`:                 "x.«a».",
		`{{ u.replace(',', '<') }}{{ 'x-y'|replace('-', u[1]) }}`:       "« a»<«é »x«a»y",
		`{{ ('ß' + u + 'x')|upper }}|{{ ('x' + u)|title }}`:             "SS« A,É »X|X« A,é »",
		`{{ o|tojson }} {{ o }}`:                                        `{"«k»": ["«v\"<»"]} {'«k»': ['«v"<»']}`,
		`{{ u|tojson(ensure_ascii=true) }}{{ '<'|safe + o.k[0] }}`:      `"« a,\u00e9 »"<«v&#34;&lt;»`,
		`{% for k, v in o|dictsort %}<{{ k }}>{% endfor %}`:             "<«k»>",
		`{{ '<%s>' % u }}|{{ f % 'x' }}|{{ '<{:.2}>'.format(u) }}`:      "<« a,é »>|«<»x«>»|<« a»>",
		`{{ g.format('x') }}|{{ strftime_now(u) }}`:                     "«*»x|« a,é »",
		`{{ ('<\n' + u)|indent(1) }}|{{ u.partition(',')[1] }}`:         "<\n « a,é »|«,»",
		`<{{ (j|from_json)[0] }}>`:                                      "<«x»>",
		`{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(u)|trim('<') }}`:   "« a,é »>",
		`{% set x %}<{{ u }}{% endset %}{{ x|truncate(4, 1, '>', 0) }}`: "<« a»>",
	} {
		got, err := render(source, []byte(variables))
		if err != nil || bracketUntrusted(got) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", source, bracketUntrusted(got), err, want)
		}
	}
}

func TestErrorsAndLimits(t *testing.T) {
	const doubling = `{% set ns = namespace(v=[1]) %}{% for _ in range(60) %}{% set ns.v = [ns.v, ns.v] %}{% endfor %}`
	for source, want := range map[string]string{
		"a\n{{ 1 }}\n{{ user.name }}":                  `line 3: "user" is undefined`,
		"{% if 0 %}\n{% elif 'a' + 1 %}{% endif %}":    "line 2: + does not apply to str and int",
		"\n{% for x in y %}\n{% endif %}":              `line 3: the tag "endif" is out of place`,
		"{% if 1 %}\n":                                 "expected elif or else or endif, but the template ends",
		`{{ 2 ** 64 }}`:                                "beyond 64 bits",
		`{{ 9223372036854775807 + 1 }}`:                "beyond 64 bits",
		`{{ 'a' * 9223372036854775807 }}`:              "limit of 32 MiB",
		`{{ '%9999999999999999999999s' % 1 }}`:         "limit of 32 MiB",
		`{{ [[1]]|tojson(indent=30000000) }}`:          "limit of 32 MiB",
		`{{ ('a' * 99999).replace('a', 'b' * 9999) }}`: "limit of 32 MiB",
		`{{ [1] * 9223372036854775807 }}`:              "limit of 1048576 items",
		`{{ [1]|batch(9999999999, 0) }}`:               "limit of 1048576 items",

		`{% for _ in range(99) %}{{ 'a' * 999999 }}{% endfor %}`:                             "limit of 32 MiB",
		`{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}`:                                    "levels deep",
		`{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}`:                            "levels deep",
		`{% set l = [] %}{{ l.append(l) }}{{ l|tojson }}`:                                    "levels deep",
		`{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}`:     "steps",
		`{% set s = 'a' * 9999999 %}{% for _ in range(99999) %}{{ 'b' in s }}{% endfor %}`:   "steps",
		`{% set l = [] %}{% for _ in range(999) %}{{ l.append('a' * 9999999) }}{% endfor %}`: "steps",
		`{{ dict([(('a' * 9999999,), 1)] * 999999) }}`:                                       "steps",
		doubling + `{{ ns.v == ns.v }}`:                                                      "steps",

		"{{ " + strings.Repeat("(", 9999) + strings.Repeat(")", 9999) + " }}":     "nested more than 200",
		"{{ " + strings.Repeat("-", 9999) + "1 }}":                                "nested more than 200",
		"{{ " + strings.Repeat("not ", 9999) + "}}":                               "nested more than 200",
		"{% set " + strings.Repeat("(", 9999) + strings.Repeat(")", 9999) + " %}": "nested more than 200",
		strings.Repeat("{% if 1 %}", 9999):                                        "nested more than 200",
		"{{ 1" + strings.Repeat(" + 1", 9999) + " }}":                             "levels deep",
		strings.Repeat("a", maxSourceBytes+1):                                     "the limit is 4194304",
	} {
		if _, err := render(source, []byte("{}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s\n got %v, want an error with %q", source, err, want)
		}
	}
}

func TestRaiseException(t *testing.T) {
	_, err := render(`{{ raise_exception('no ' ~ role) }}`, []byte(`{"role": "tool"}`))
	if e, ok := errors.AsType[*Exception](err); !ok || e.Message != "no tool" {
		t.Errorf("got %v", err)
	}
}

func TestBadJSON(t *testing.T) {
	for _, data := range []string{"", "{", `{"a" 1}`, "[1,]", "1 2", strings.Repeat("[", 300) + strings.Repeat("]", 300)} {
		if v, err := ParseJSON([]byte(data), Trusted); err == nil {
			t.Errorf("%.20q: got %v", data, v)
		}
	}
}

func FuzzRender(f *testing.F) {
	for source := range goldenCases(f) {
		f.Add(source)
	}
	variables := readFile(f, "variables.json")
	f.Fuzz(func(t *testing.T, source string) {
		got, err := render(source, variables)
		if err == nil && got.marks != "" && len(got.marks) != len(got.s) {
			t.Errorf("%d marks for %d bytes", len(got.marks), len(got.s))
		}
	})
}
