package flags

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestArgumentsOfOneModel(t *testing.T) {
	from := Files{Stdin: strings.NewReader("piped"), Members: fstest.MapFS{"models_test.go": {Data: []byte("member")}}}.Once()
	for _, c := range []struct {
		defaults, own, user string
		first, foreign      bool
		want                string // context, system prompt and alias
	}{
		{"-c 1 -sys all", "-c 2", "", true, false, "2 all "},
		{"-c 1", "-c 2 -sys own", "-c 3", true, false, "3 own "},
		{"... -c 1", "-c 2 -sys own", "-c 3 -sys mine", true, false, "1 mine "},
		{"... -c 1", "", "-c 3", true, true, "3  "},
		{"", "", "-a mine -sysf -", true, false, "0 piped mine"},
		{"", "", "-a mine -sysf -", false, false, "0 piped "},
		{"-a all", "-a own", "-a mine", false, false, "0  own"},
		{"-sysf models_test.go -a all", "", "-a mine", true, true, "0 member all"},
	} {
		user := mustParse(t, "", "--server "+c.user)
		if c.foreign {
			user = user.ForForeignFile()
		}
		o, err := user.ForModel(strings.Fields(c.defaults), strings.Fields(c.own), c.first)
		if err != nil {
			t.Fatal(err)
		}
		config, err := o.Config(t.Context(), from)
		if got := fmt.Sprintf("%d %.20s %s", config.Context, config.System, o.Server.Alias); got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestWhichStartDoctorExamines(t *testing.T) {
	for _, c := range []struct{ defaults, args, want string }{
		{"", "doctor", ModeChat},
		{"--server", "doctor --json", ModeServer},
		{"--server", "embed doctor", ModeEmbed},
		{"", "doctor -np 2", ModeServer},
	} {
		if o := mustParse(t, c.defaults, c.args); o.Mode() != ModeDoctor || o.Start() != c.want || len(o.Notes) > 0 {
			t.Errorf("%+v: got %s for %s, with the notes %q", c, o.Mode(), o.Start(), o.Notes)
		}
	}
}
