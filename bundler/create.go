package bundler

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"unicode/utf8"

	"mkbundle/internal/atomicfile"
	"mkbundle/internal/launcher"
	"mkbundle/internal/stamp"
	"mkbundle/internal/units"
)

// Contents is what goes into a bundle.
type Contents struct {
	// Runtimes has one runtime for each target. Several make a portable bundle.
	Runtimes []Runtime

	Model     io.WriterTo // a GGUF file; it is streamed and not inspected
	ModelSize int64       // exactly what Model writes

	Args  []string          // the runtime's default arguments
	Files map[string][]byte // further members, by slash-separated path

	Key ed25519.PrivateKey // signs the bundle, unless it is nil
}

// Create writes a bundle to path. Equal contents give equal bytes. If it fails
// or ctx ends, a file already at path is unchanged.
//
// Windows starts no file of 4 GiB or more. A bundle for Windows that would be so
// large gets its weights in a second file, which Bundle.WeightsFile names.
func Create(ctx context.Context, path string, c Contents) error {
	l, err := newLayout(c)
	if err != nil {
		return err
	}
	return atomicfile.Write(ctx, path, 0o777, l.end, func(file *os.File) (err error) {
		weights := newDigestWriter(ctx, io.NewOffsetWriter(file, l.start))
		if l.weightsBeside {
			l.manifest.WeightsFile, err = writeBeside(ctx, path, c, weights)
		} else {
			err = weights.copyFrom(c.Model, c.ModelSize)
		}
		if err != nil {
			return err
		}
		return l.writeAround(file, weights.digest(), weights.crc)
	})
}

// writeBeside names the weights by their hash, so that they never replace those
// of an older bundle, and the bundle can be renamed.
func writeBeside(ctx context.Context, path string, c Contents, weights *digestWriter) (name string, err error) {
	err = atomicfile.WriteBeside(ctx, path, 0o666, c.ModelSize, func(file *os.File) (string, error) {
		weights.w = file
		err := weights.copyFrom(c.Model, c.ModelSize)
		name = fmt.Sprintf("weights-%.16s.gguf", weights.digest().SHA256)
		return name, err
	})
	return name, err
}

func (c Contents) checkRuntimes() error {
	if len(c.Runtimes) == 0 {
		return errors.New("a bundle needs a runtime")
	}
	for i, r := range c.Runtimes {
		switch end, found := stamp.Read(r.Executable); {
		case len(c.Runtimes) > 1 && !slices.Contains(launcher.Targets(), r.Target):
			return fmt.Errorf("a portable bundle cannot have the target %q", r.Target)
		case slices.ContainsFunc(c.Runtimes[:i], func(earlier Runtime) bool { return earlier.Target == r.Target }):
			return fmt.Errorf("there are two runtimes for %s", r.Target)
		case !found:
			return fmt.Errorf("the runtime for %s is not an mkbundle executable", r.Target)
		case end != 0 && end <= uint64(len(r.Executable)):
			return fmt.Errorf("the runtime for %s is a bundle already; use the plain mkbundle executable", r.Target)
		}
	}
	return nil
}

// smallMembers checks Files and adds the arguments to them.
func (c Contents) smallMembers() (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, data := range c.Files {
		if !validName(name) || c.isTaken(name) {
			return nil, fmt.Errorf("%q cannot be the name of a file in a bundle", name)
		}
		files[name] = data
	}
	for _, argument := range c.Args {
		if !utf8.ValidString(argument) {
			return nil, fmt.Errorf("the default argument %.40q is not valid UTF-8", argument)
		}
	}
	var err error
	files[argsName], err = encodeIndex("the default arguments", append([]string{}, c.Args...))
	return files, err
}

// isTaken reports whether the name is the format's own, or lies under another file's.
func (c Contents) isTaken(name string) bool {
	for p := name; p != "."; p = path.Dir(p) {
		if _, isFile := c.Files[p]; isFile && p != name || p == modelName || p == argsName || p == manifestName {
			return true
		}
	}
	return false
}

// encodeIndex refuses to write what Open would refuse to read.
func encodeIndex(what string, value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	if len(data) >= maxIndexBytes {
		return nil, fmt.Errorf("%s would take %s, over the limit of %s", what, units.Bytes(len(data)), units.Bytes(maxIndexBytes))
	}
	return append(data, '\n'), err
}
