package picture

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

func TestResizesAsPillowDoes(t *testing.T) {
	filters := map[string]Filter{"BILINEAR": Bilinear, "BICUBIC": Bicubic, "LANCZOS": Lanczos}
	sources := fixtures(t, "source")
	for name, file := range fixtures(t, "resize") {
		t.Run(name, func(t *testing.T) {
			source, filter, _ := strings.Cut(name, "-")
			want := opaque(t, file)
			compare(t, opaque(t, sources[source]).Resize(want.Width, want.Height, filters[filter]), want, 0)
		})
	}
}

func noise(width, height int) *RGB {
	m := blank(width, height)
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.Pix) // never fails
	return m
}

func TestBandsDoNotChangeThePixels(t *testing.T) {
	m := noise(1001, 803)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := m.Resize(701, 499, Bicubic)
	runtime.GOMAXPROCS(3)
	decoded, err := pixelsOf(FromRGB(m).File())
	if err != nil {
		t.Fatal(err)
	}
	compare(t, decoded.Resize(701, 499, Bicubic), want, 0)
}

func TestPasteAndCrop(t *testing.T) {
	canvas, patch := NewRGB(5, 4, [3]byte{1, 2, 3}), noise(2, 3)
	canvas.Paste(patch, 3, 1)
	compare(t, canvas.Crop(3, 1, 2, 3), patch, 0)
	compare(t, canvas.Crop(0, 0, 3, 4), NewRGB(3, 4, [3]byte{1, 2, 3}), 0)
}

func BenchmarkResize(b *testing.B) {
	for _, size := range [][2]int{{640, 480}, {4032, 3024}} {
		b.Run(fmt.Sprint(size[0]), func(b *testing.B) {
			m := noise(size[0], size[1])
			for b.Loop() {
				m.Resize(2048, 1536, Lanczos)
			}
		})
	}
}
