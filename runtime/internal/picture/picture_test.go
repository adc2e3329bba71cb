package picture

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/png"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
)

// fixtures reads one folder of what testdata/generate.py made with Pillow.
func fixtures(t testing.TB, folder string) map[string][]byte {
	archive, err := zip.OpenReader("testdata/files.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	names, err := fs.Glob(archive, folder+"/*")
	if err != nil || len(names) == 0 {
		t.Fatalf("no fixtures in %s: %v", folder, err)
	}
	files := map[string][]byte{}
	for _, name := range names {
		if files[path.Base(name)], err = fs.ReadFile(archive, name); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// opaque reads a PNG without this package.
func opaque(t testing.TB, file []byte) *RGB {
	m, err := png.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	out := &RGB{Width: m.Bounds().Dx(), Height: m.Bounds().Dy()}
	for pixel := range slices.Chunk(m.(*image.RGBA).Pix, 4) {
		out.Pix = append(out.Pix, pixel[:3]...)
	}
	return out
}

func pixelsOf(file []byte) (pixels *RGB, err error) {
	p, err := Parse(file)
	if err != nil {
		return nil, err
	}
	err = p.Decode(context.Background(), func(m *RGB) error {
		pixels = m
		return nil
	})
	return pixels, err
}

func compare(t *testing.T, got, want *RGB, levels int) {
	t.Helper()
	if got.Width != want.Width || got.Height != want.Height {
		t.Fatalf("the size is %d by %d, want %d by %d", got.Width, got.Height, want.Width, want.Height)
	}
	for i := range want.Pix {
		if d := int(got.Pix[i]) - int(want.Pix[i]); max(d, -d) > levels {
			t.Fatalf("channel %d at (%d, %d) is %d, want %d", i%3, i/3%want.Width, i/3/want.Width, got.Pix[i], want.Pix[i])
		}
	}
}

func TestDecodesAsPillowDoes(t *testing.T) {
	// JPEG leaves the rounding of the inverse DCT and of chroma to the decoder.
	levels := map[string]int{".jpeg": 4, ".webp": 2, ".png": 1}
	want := fixtures(t, "want")
	for name, file := range fixtures(t, "decode") {
		t.Run(name, func(t *testing.T) {
			got, err := pixelsOf(file)
			if err != nil {
				t.Fatal(err)
			}
			compare(t, got, opaque(t, want[name]), levels[path.Ext(name)])
			if p, _ := Parse(file); p.MediaType != "image/"+path.Ext(name)[1:] {
				t.Errorf("the media type is %s", p.MediaType)
			}
		})
	}
}

func TestWhatPillowCannotWrite(t *testing.T) {
	deep := image.NewNRGBA64(image.Rect(0, 0, 2, 1))
	deep.SetNRGBA64(0, 0, color.NRGBA64{R: 0x1234, G: 0x8000, B: 0xff00, A: 0xffff})
	deep.SetNRGBA64(1, 0, color.NRGBA64{A: 0x8000})
	inset := image.NewPaletted(image.Rect(1, 0, 2, 1), color.Palette{color.Black, color.White})
	var deepFile, insetFile bytes.Buffer
	err := errors.Join(png.Encode(&deepFile, deep),
		gif.EncodeAll(&insetFile, &gif.GIF{Image: []*image.Paletted{inset}, Delay: []int{0}, Config: image.Config{Width: 2, Height: 1}}))
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[*bytes.Buffer][]byte{&deepFile: {0x12, 0x80, 0xff, 127, 127, 127}, &insetFile: {255, 255, 255, 0, 0, 0}} {
		got, err := pixelsOf(file.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		compare(t, got, &RGB{2, 1, want}, 0)
	}
}

// pngHeader is the start of a PNG that has no pixel data.
func pngHeader(width, height uint32, depth, interlace byte) []byte {
	chunk := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte("IHDR"), width), height)
	chunk = append(chunk, depth, 2, 0, 0, interlace)
	return binary.BigEndian.AppendUint32(append([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\x0d"), chunk...), crc32.ChecksumIEEE(chunk))
}

func TestRefusesFromTheHeader(t *testing.T) {
	progressive, others := fixtures(t, "decode")["progressive.jpeg"], fixtures(t, "refuse")
	lastScan := progressive[bytes.LastIndex(progressive, []byte{0xff, 0xda}) : len(progressive)-2]
	for want, file := range map[string][]byte{
		"empty":           nil,
		"not an image":    []byte("hello"),
		"HEIC":            []byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic"),
		"AVIF":            others["AVIF"],
		"TIFF":            others["TIFF"],
		"SVG":             []byte(`<?xml version="1.0"?><svg/>`),
		"48.0 MiB":        make([]byte, MaxBytes+1),
		"9000 by 9000":    pngHeader(9000, 9000, 8, 0),
		"1 by 40000":      pngHeader(1, 40000, 8, 0),
		"would take":      pngHeader(8000, 8000, 16, 1),
		"cannot be read":  progressive[:30],
		"scans, and the ": slices.Concat(progressive[:len(progressive)-2], bytes.Repeat(lastScan, maxScans)),
	} {
		_, err := Parse(file)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an Error with %q", err, want)
		}
	}
}

func TestAdmitsAPhonesPhoto(t *testing.T) {
	files := fixtures(t, "decode")
	for name, marker := range map[string]byte{"420.jpeg": 0xc0, "444.jpeg": 0xc0, "progressive.jpeg": 0xc2} {
		size := files[name][bytes.Index(files[name], []byte{0xff, marker})+5:]
		binary.BigEndian.PutUint32(size, 6936<<16|9248)
		if p, err := Parse(files[name]); err != nil || p.Width != 9248 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestDigestIsOfThePixels(t *testing.T) {
	files := fixtures(t, "decode")
	digest := func(file []byte) Digest {
		p, err := Parse(file)
		if err != nil {
			t.Fatal(err)
		}
		d, err := p.Digest(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	if digest(files["rgb.png"]) != digest(files["rgb.bmp"]) {
		t.Error("the same pixels in two formats have different digests")
	}
	wide, tall, marked := blank(3, 2), blank(2, 3), blank(3, 2)
	marked.Pix[17] = 1
	if d := digest(FromRGB(wide).File()); d == digest(FromRGB(tall).File()) || d == digest(FromRGB(marked).File()) {
		t.Error("different pictures have one digest")
	}
	if !FromRGB(wide).Seen() || FromRGB(blank(7, 7)).Seen() {
		t.Error("Seen does not tell a file that was decoded from a new one")
	}
}

func TestDecodeWaitsForMemory(t *testing.T) {
	if !decoding.TryAcquire(DecodingMemory - 1) {
		t.Fatal("an earlier decoding kept its memory")
	}
	defer decoding.Release(DecodingMemory - 1)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- FromRGB(blank(2, 2)).Decode(ctx, func(*RGB) error { return nil }) }()
	for decoding.TryAcquire(0) { // fails once there is a waiter
		select {
		case err := <-done:
			t.Fatalf("decoding did not wait: %v", err)
		default:
		}
	}
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

// checkAnyFile holds that a file gives pixels of its stated size, or an Error.
func checkAnyFile(t *testing.T, file []byte) {
	p, err := Parse(file)
	if err == nil && p.Width*p.Height < 1<<18 {
		err = p.Decode(context.Background(), func(m *RGB) error {
			if m.Width != p.Width || len(m.Pix) != 3*p.Width*p.Height {
				t.Errorf("%d bytes of pixels for %d by %d", len(m.Pix), p.Width, p.Height)
			}
			return nil
		})
	}
	if _, ok := errors.AsType[*Error](err); err != nil && !ok {
		t.Errorf("got %v, want an Error", err)
	}
}

func TestDamagedFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	files := fixtures(t, "decode")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if _, err := pixelsOf(files[name][:len(files[name])/4]); err == nil {
			t.Errorf("a quarter of %s was decoded", name)
		}
		for range 100 {
			file := slices.Clone(files[name])
			file[random.IntN(len(file))] = byte(random.Uint32())
			checkAnyFile(t, file)
			checkAnyFile(t, file[:random.IntN(len(file))])
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, file := range fixtures(f, "decode") {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) { checkAnyFile(t, file) })
}
