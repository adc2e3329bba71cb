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
	"strings"

	"mkbundle/internal/atomicfile"
	"mkbundle/internal/launcher"
	"mkbundle/internal/mmap"
	"mkbundle/internal/stamp"
	"mkbundle/internal/units"
)

// Contents is what goes into a bundle.
type Contents struct {
	// Runtimes has one runtime for each target. Several make a portable bundle.
	// They are not read again once the weights are.
	Runtimes []Runtime

	Model     io.WriterTo // a GGUF file; it is streamed and not inspected
	ModelSize int64       // exactly what Model writes

	// Weights takes the place of Model for a bundle of named weight files. They are
	// read in order. One model without a name or arguments is the same as Model.
	Weights []Source

	Args  []string          // the runtime's default arguments
	Files map[string][]byte // further members, by slash-separated path

	Key ed25519.PrivateKey // signs the bundle, unless it is nil
}

// Create writes a bundle to path. Equal contents give equal bytes. If it fails
// or ctx ends, a file already at path is unchanged.
//
// Windows starts no file of 4 GiB or more. A bundle for Windows that would be so
// large gets its weights in files beside it, which Weights.File names.
func Create(ctx context.Context, path string, c Contents) error {
	l, err := newLayout(c)
	if err != nil {
		return err
	}
	return atomicfile.Write(ctx, path, 0o777, l.end, func(file *os.File) (err error) {
		if err := l.writeStart(file); err != nil {
			return err
		}
		if l.weightsBeside {
			err = writeBeside(ctx, path, l.slots)
		} else {
			err = writeWithin(ctx, file, l.slots)
		}
		if err != nil {
			return err
		}
		return l.writeRest(file)
	})
}

func writeWithin(ctx context.Context, file io.WriterAt, slots []*slot) error {
	for _, s := range slots {
		if err := s.fill(ctx, io.NewOffsetWriter(file, s.start)); err != nil {
			return err
		}
	}
	return nil
}

// writeBeside names the weights by their hash, so that they never replace others
// of an older bundle, and the bundle can be renamed. It nests the files, so that
// none appears before all are written.
func writeBeside(ctx context.Context, path string, slots []*slot) error {
	if len(slots) == 0 {
		return nil
	}
	s := slots[0]
	return atomicfile.WriteBeside(ctx, path, 0o666, s.Size, func(file *os.File) (string, error) {
		if err := s.fill(ctx, file); err != nil {
			return "", err
		}
		s.file = fmt.Sprintf("weights-%.16s.gguf", s.digest.SHA256)
		return s.file, writeBeside(ctx, path, slots[1:])
	})
}

// sources returns the weight files, and the format that they need.
func (c Contents) sources() (sources []Source, format int, err error) {
	if len(c.Weights) == 0 {
		return []Source{{Label{Role: RoleModel}, c.Model, c.ModelSize}}, 1, nil
	} else if c.Model != nil {
		return nil, 0, errors.New("the contents have both Model and Weights; give one")
	}
	var labels []Label
	for _, s := range c.Weights {
		labels = append(labels, s.Label)
	}
	if format = formatFor(labels); format > 1 {
		err = checkLabels(labels)
	}
	return c.Weights, format, err
}

func (c Contents) checkRuntimes(format int) error {
	if len(c.Runtimes) == 0 {
		return errors.New("a bundle needs a runtime")
	}
	for i, r := range c.Runtimes {
		mark, found := stamp.Read(r.Executable)
		mmap.Evict(r.Executable)
		switch {
		case len(c.Runtimes) > 1 && !slices.Contains(launcher.Targets(), r.Target):
			return fmt.Errorf("a portable bundle cannot have the target %q", r.Target)
		case slices.ContainsFunc(c.Runtimes[:i], func(earlier Runtime) bool { return earlier.Target == r.Target }):
			return fmt.Errorf("there are two runtimes for %s", r.Target)
		case !found:
			return fmt.Errorf("the runtime for %s is not an mkbundle executable", r.Target)
		case mark.End != 0 && mark.End <= uint64(len(r.Executable)):
			return fmt.Errorf("the runtime for %s is a bundle already; use the plain mkbundle executable", r.Target)
		case mark.Format < format:
			return fmt.Errorf("the runtime for %s is too old for named models, which need bundle format %d; use a newer one", r.Target, format)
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
	if err := checkArguments(c.Args); err != nil {
		return nil, err
	}
	var err error
	files[argsName], err = encodeIndex("the default arguments", append([]string{}, c.Args...))
	return files, err
}

// isTaken reports whether the name is the format's own, or lies under another
// file's, or is a folder of weights.
func (c Contents) isTaken(name string) bool {
	for p := name; p != "."; p = path.Dir(p) {
		if _, isFile := c.Files[p]; isFile && p != name || p == modelName || p == argsName || p == manifestName {
			return true
		}
	}
	return slices.ContainsFunc(c.Weights, func(s Source) bool {
		return strings.HasPrefix(s.Member()+"/", name+"/") || strings.HasPrefix(name, s.Member()+"/")
	})
}

// encodeIndex refuses to write what Open would refuse to read.
func encodeIndex(what string, value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	if len(data) >= maxIndexBytes {
		return nil, fmt.Errorf("%s would take %s, over the limit of %s", what, units.Bytes(len(data)), units.Bytes(maxIndexBytes))
	}
	return append(data, '\n'), err
}
