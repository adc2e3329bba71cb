package bundler

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func keyPair(seed byte) (ed25519.PrivateKey, ed25519.PublicKey) {
	private := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	return private, private.Public().(ed25519.PublicKey)
}

// smallest has every kind of part, and little in each.
func smallest(key ed25519.PrivateKey) Contents {
	c := contents()
	c.Model, c.ModelSize, c.Key = strings.NewReader("GGUF"), 4, key
	c.Files = map[string][]byte{"LICENSE": []byte("Do as you like.")}
	return c
}

func check(t *testing.T, data []byte, key ed25519.PublicKey) error {
	b, err := parse(data)
	if err != nil {
		return err
	}
	return b.Verify(t.Context(), key)
}

func TestEveryChangedByteIsFound(t *testing.T) {
	private, _ := keyPair(1)
	for _, c := range []Contents{smallest(nil), smallest(private), team(nil)} {
		_, data := create(t, c)
		if err := check(t, data, nil); err != nil {
			t.Fatal(err)
		}
		for offset := range data {
			if inGap := offset%modelAlignment > 100 && offset%modelAlignment < modelAlignment-100 && offset < len(data)-4096; inGap && offset%5000 != 0 {
				continue
			}
			// 0x20 changes the case of a hexadecimal digit, and not its value.
			bits := []byte{0x20, 1 << (offset % 8)}
			for _, bit := range bits {
				data[offset] ^= bit
				if check(t, data, nil) == nil {
					t.Errorf("byte %d of %d, changed by %#x, passes", offset, len(data), bit)
				}
				data[offset] ^= bit
			}
		}
		if check(t, append(data, 0), nil) == nil || check(t, append(data, data[len(data)-300:]...), nil) == nil {
			t.Error("appended bytes pass")
		}
	}
}

func TestVerifyNamesThePart(t *testing.T) {
	_, data := create(t, contents())
	for part, offset := range map[string]int{
		"the runtime": 5, "a header": 5000, modelName: modelAlignment + 100, "the seal": len(data) - 1,
	} {
		flipped := bytes.Clone(data)
		flipped[offset] ^= 1
		if err := check(t, flipped, nil); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("a flipped bit in %s: %v", part, err)
		}
	}
}

func TestSignatures(t *testing.T) {
	private, public := keyPair(1)
	otherPrivate, _ := keyPair(2)
	_, signed := create(t, smallest(private))
	if b, err := open(t, signed); err != nil || !public.Equal(b.Signer) || b.Verify(t.Context(), public) != nil {
		t.Fatalf("a signed bundle does not verify, or %v", err)
	}
	_, unsigned := create(t, smallest(nil))
	forged := smallest(otherPrivate)
	forged.Runtimes[0].Executable[1] ^= 1
	_, byOther := create(t, forged)
	withOurs := func(marker string) []byte {
		at := bytes.LastIndex(signed, []byte(marker))
		return slices.Concat(byOther[:len(byOther)-len(signed)+at], signed[at:])
	}
	for want, data := range map[string][]byte{
		"not signed": unsigned, "another key": byOther,
		"the signature: it is not valid": withOurs("ed25519 "), "the seal does not match": withOurs("mkbundle sha256 "),
	} {
		if err := check(t, data, public); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWeightsGoBesideALargeWindowsBundle(t *testing.T) {
	defer func(limit int64) { windowsLimit = limit }(windowsLimit)
	windowsLimit = 2 << 20
	large := bytes.Repeat(weights, 200)
	pack := func(target string, model []byte) (string, *Bundle) {
		c := contents()
		c.Runtimes[0].Target, c.Model, c.ModelSize = target, bytes.NewReader(model), int64(len(model))
		path, _ := create(t, c)
		b, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		if err := b.Verify(t.Context(), nil); err != nil || !bytes.Equal(b.Model, model) {
			t.Fatalf("the model changed, or %v", err)
		}
		return path, b
	}
	_, onLinux := pack("linux/amd64", large)
	_, small := pack("windows/amd64", weights)
	path, b := pack("windows/amd64", large)
	if onLinux.WeightsFile != "" || small.WeightsFile != "" || filepath.Dir(b.WeightsFile) != filepath.Dir(path) {
		t.Fatalf("the weights are in %q, %q and %q", onLinux.WeightsFile, small.WeightsFile, b.WeightsFile)
	}
	large[9] ^= 1
	for want, change := range map[string]func() error{
		"SHA-256":         func() error { return os.WriteFile(b.WeightsFile, large, 0o600) },
		"size is wrong":   func() error { return os.WriteFile(b.WeightsFile, weights, 0o600) },
		"the same folder": func() error { return os.Remove(b.WeightsFile) },
	} {
		if err := change(); err != nil {
			t.Fatal(err)
		}
		changed, err := Open(path)
		if err == nil {
			err = errors.Join(changed.Verify(t.Context(), nil), changed.Close())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzParse varies what follows the gap, since the fuzzer is slow on 64 KiB of zeros.
func FuzzParse(f *testing.F) {
	private, public := keyPair(1)
	_, data := create(f, smallest(private))
	const split = modelAlignment - 100
	f.Add(data[split:])
	_, named := create(f, withWeights(smallest(nil), sourceOf(Label{Name: "a", Role: RoleModel}, []byte("GGUF"))))
	f.Add(named[split:])
	f.Fuzz(func(t *testing.T, rest []byte) {
		b, err := parse(slices.Concat(data[:split], rest))
		if errors.Is(err, ErrNotBundle) {
			t.Errorf("a damaged bundle gave %v", err)
		}
		if err != nil {
			return
		}
		for i, w := range b.manifest.list() {
			if size := int64(len(b.Weights[i].Data)); w.File == "" && size != b.Members[w.Member()].Size {
				t.Errorf("%s has %d bytes", w.Member(), size)
			}
		}
		_ = b.verifyMembers(t.Context()) // A forger would get this far by making a new seal.
		if b.Verify(t.Context(), public) == nil && !bytes.Equal(rest, data[split:]) {
			t.Error("a changed bundle verifies")
		}
	})
}
