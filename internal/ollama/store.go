// Package ollama reads a model from Ollama's local store, and puts its settings
// into this program's terms.
package ollama

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mkbundle/internal/textfile"
	"mkbundle/internal/units"
)

// maxTextBytes limits a manifest, and each layer that is not weights.
const maxTextBytes = 4 << 20

// A Blob is a file of the store, named by its hash.
type Blob struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int64  `json:"size"`
	Path      string `json:"-"`
}

// A manifest lists one model's layers, or the manifests of its variants.
type manifest struct {
	Config   Blob       `json:"config"`
	Layers   []Blob     `json:"layers"`
	Variants []manifest `json:"manifests"`
	// A variant has these, and its own layers or else the digest of its manifest.
	Runner string `json:"runner"`
	Digest string `json:"digest"`
}

// A store is a folder such as ~/.ollama/models.
type store string

// stores returns the places to look in.
func stores() []store {
	if folder := os.Getenv("OLLAMA_MODELS"); folder != "" {
		return []store{store(folder)}
	}
	home, _ := os.UserHomeDir()
	return []store{store(filepath.Join(home, ".ollama", "models")), "/usr/share/ollama/.ollama/models"} // the Linux service's
}

// shortName drops the parts of [HOST/][NAMESPACE/]NAME[:TAG] that go without saying.
func shortName(name string) string {
	for _, prefix := range []string{"https://", "http://", "registry.ollama.ai/", "ollama.com/"} {
		name = strings.TrimPrefix(name, prefix)
	}
	return strings.TrimSuffix(strings.TrimPrefix(name, "library/"), ":latest")
}

// find returns the path of a model's manifest. It compares with the names that there
// are, as Ollama does without case, so no name becomes a path.
func find(name string) (_ store, manifestPath string, err error) {
	var names []string
	for _, s := range stores() {
		for _, root := range []string{"manifests-v2", "manifests"} {
			files, _ := fs.Glob(os.DirFS(string(s)), root+"/*/*/*/*")
			for _, file := range files {
				model, tag := path.Split(strings.ReplaceAll(file[len(root)+1:], "%3A", ":"))
				found, file := shortName(path.Clean(model)+":"+tag), filepath.Join(string(s), file)
				if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) { // a link to a blob that is gone
					continue
				} else if strings.EqualFold(found, shortName(name)) {
					return s, file, nil
				}
				names = append(names, found)
			}
		}
	}
	if len(names) == 0 {
		return "", "", fmt.Errorf("%s holds no models that can be read; set OLLAMA_MODELS to Ollama's folder of models", stores()[0])
	}
	const most = 20
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > most {
		names = append(names[:most], "...")
	}
	return "", "", fmt.Errorf("it is not in Ollama's store, which has %s; `ollama pull` fetches it", strings.Join(names, ", "))
}

// readManifest chooses among variants the one in GGUF that is on this machine.
func (s store) readManifest(path string) (m manifest, err error) {
	if err := readJSON(path, &m); err != nil || m.Variants == nil {
		return m, err
	}
	for _, runner := range []string{"llamacpp", "ggml"} {
		for _, variant := range m.Variants {
			if !strings.EqualFold(variant.Runner, runner) {
				continue
			} else if variant.Layers != nil {
				return variant, nil
			}
			if path, err := s.path(variant.Digest); err == nil {
				if err := readJSON(path, &variant); !errors.Is(err, fs.ErrNotExist) {
					return variant, err
				}
			}
		}
	}
	return m, errNoGGUF
}

var errNoGGUF = errors.New("the store has no GGUF weights of it; models for MLX and in Ollama's cloud cannot be packed")

func (s store) path(digest string) (string, error) {
	if !regexp.MustCompile(`^sha256[:-][[:xdigit:]]{64}$`).MatchString(digest) {
		return "", fmt.Errorf("its manifest has the malformed digest %.80q", digest)
	}
	return filepath.Join(string(s), "blobs", strings.ReplaceAll(digest, ":", "-")), nil
}

// locate sets the blob's path, if the file is there and has its size.
func (s store) locate(b *Blob) (err error) {
	if b.Path, err = s.path(b.Digest); err != nil {
		return err
	}
	info, err := os.Stat(b.Path)
	if err != nil {
		return fmt.Errorf("%w; `ollama pull` fetches the model again", err)
	} else if !info.Mode().IsRegular() || info.Size() != b.Size {
		return b.damaged()
	}
	return nil
}

func (b Blob) damaged() error {
	return fmt.Errorf("%s is damaged; remove it, and `ollama pull` fetches it again", b.Path)
}

// Verify compares the file with its hash.
func (b Blob) Verify(ctx context.Context) error {
	file, err := os.Open(b.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // which fails the next read
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if !strings.EqualFold(fmt.Sprintf("sha256-%x", sum.Sum(nil)), filepath.Base(b.Path)) {
		return b.damaged()
	}
	return nil
}

func readSmall(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxTextBytes) {
		return nil, fmt.Errorf("%s is not a file of at most %s", path, units.Bytes(maxTextBytes))
	}
	return os.ReadFile(path)
}

func readJSON(path string, value any) error {
	data, err := readSmall(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, cmp.Or(textfile.CheckJSON(data), err))
	}
	return nil
}
