package quant

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha3"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

// golden is written by testdata/generate.py from the gguf Python package.
type golden struct {
	Layouts map[string][3]int
	Decode  map[string]struct {
		First  []byte
		Digest string
	}
	Values []byte
	Encode map[string][]byte
}

func readGolden(t *testing.T) (g golden) {
	t.Helper()
	text, err := os.ReadFile("testdata/golden.json")
	if err == nil {
		err = json.Unmarshal(text, &g)
	}
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func floats(data []byte) []float32 {
	values := make([]float32, len(data)/4)
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return values
}

func TestLayoutsMatchReference(t *testing.T) {
	for name, want := range readGolden(t).Layouts {
		kind := Type(want[0])
		if got := [3]int{want[0], kind.BlockValues(), kind.BlockBytes()}; kind.String() != name || got != want {
			t.Errorf("%s is %s %v, want %v", name, kind, got, want)
		}
	}
	for _, kind := range []Type{4, 1000, math.MaxUint32} {
		if kind.Known() || kind.Supported() {
			t.Errorf("%s is known or supported", kind)
		}
	}
}

func TestDecodeMatchesReference(t *testing.T) {
	g := readGolden(t)
	if len(g.Decode) != len(Types()) {
		t.Errorf("the reference decodes %d types, and we %d", len(g.Decode), len(Types()))
	}
	values, got := make([]float32, 1<<18), make([]byte, 4<<18)
	for _, kind := range Types() {
		Decode(kind, values, sha3.SumSHAKE128([]byte(kind.String()), kind.RowBytes(len(values))))
		for i, value := range values {
			if math.IsNaN(float64(value)) {
				values[i] = math.Float32frombits(0x7fc00000)
			}
		}
		encodeF32(got, values)
		if want := g.Decode[kind.String()]; fmt.Sprintf("%x", sha256.Sum256(got)) != want.Digest {
			t.Errorf("%s differs; it starts\n     %g\nwant %g", kind, values[:len(want.First)/4], floats(want.First))
		}
	}
}

func TestUnpackAgreesWithDecode(t *testing.T) {
	const count = 1024
	for _, kind := range Types() {
		if !kind.Quantized() {
			continue
		}
		data, want, codes := make([]byte, kind.RowBytes(count)), make([]float32, count), make([]int8, count)
		scales, offsets := make([]float32, count/GroupValues), slices.Repeat([]float32{1}, count/GroupValues)
		Random(kind, rand.New(rand.NewPCG(1, 2)), data, 1)
		Decode(kind, want, data)
		Unpack(kind, codes, scales, offsets, data)
		for i, code := range codes {
			if got := float32(scales[i/GroupValues]*float32(code)) + offsets[i/GroupValues]; got != want[i] {
				t.Fatalf("%s: value %d is %g, want %g", kind, i, got, want[i])
			}
		}
	}
}

func TestEncodeMatchesReference(t *testing.T) {
	g := readGolden(t)
	values := floats(g.Values)
	for _, kind := range []Type{F32, F16, BF16, Q8_0, Q4_0, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K} {
		got := bytes.Repeat([]byte{0xff}, kind.RowBytes(len(values))) // Callers reuse their buffers.
		if err := Encode(kind, got, values); err != nil {
			t.Fatal(err)
		}
		if want := g.Encode[kind.String()]; !bytes.Equal(got, want) {
			t.Errorf("%s:\n got %x\nwant %x", kind, got, want)
		}
	}
}

func TestEncodeRefuses(t *testing.T) {
	for name, err := range map[string]error{
		"no encoder":   Encode(Q3_K, make([]byte, 210), make([]float32, 256)),
		"half a block": Encode(Q8_0, make([]byte, 34), make([]float32, 16)),
		"short output": Encode(Q8_0, make([]byte, 33), make([]float32, 32)),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestEveryHalf(t *testing.T) {
	for bits := range uint16(halfInfinity) {
		exponent, fraction := int(bits>>10), float64(bits&1023)
		if exponent > 0 {
			fraction += 1024
		}
		value := float32(math.Ldexp(fraction, max(exponent, 1)-25))
		if FromHalf(bits) != value || FromHalf(bits|0x8000) != -value || ToHalf(value) != bits || ToHalf(-value) != bits|0x8000 {
			t.Fatalf("%#x and %g do not convert to each other", bits, value)
		}
		middle := value + float32(math.Ldexp(1, max(exponent, 1)-26))
		below, above := math.Nextafter32(middle, 0), math.Nextafter32(middle, math.MaxFloat32)
		if ToHalf(below) != bits || ToHalf(above) != bits+1 || ToHalf(middle) != bits+bits&1 {
			t.Fatalf("rounding is wrong after %#x", bits)
		}
	}
	if got := FromHalf(ToHalf(float32(math.NaN()))); !math.IsNaN(float64(got)) {
		t.Errorf("NaN became %g", got)
	}
	if got := FromHalf(ToHalf(-1e30)); !math.IsInf(float64(got), -1) {
		t.Errorf("-1e30 became %g", got)
	}
}

func TestRandomHasTheAskedSpread(t *testing.T) {
	const count, deviation = 1 << 17, 0.02
	for _, kind := range Types() {
		data, values := make([]byte, kind.RowBytes(count)), make([]float32, count)
		Random(kind, rand.New(rand.NewPCG(1, 2)), data, deviation)
		Decode(kind, values, data)
		var sum, squares float64
		for _, value := range values {
			sum, squares = sum+float64(value), squares+float64(value*value)
		}
		mean, spread := sum/count/deviation, math.Sqrt(squares/count)/deviation
		if !(math.Abs(mean) < 0.04 && math.Abs(spread-1) < 0.05) {
			t.Errorf("%s: mean %.3f and spread %.3f, in units of the deviation", kind, mean, spread)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	const count = 1 << 16
	data, values := make([]byte, 4*count), make([]float32, count)
	Random(F32, rand.New(rand.NewPCG(1, 2)), data, 0.02)
	Decode(F32, values, data)
	for _, kind := range []Type{F16, BF16, Q8_0, Q4_0, Q4_K, Q5_K, Q6_K} {
		b.Run(kind.String(), func(b *testing.B) {
			b.SetBytes(4 * count)
			for b.Loop() {
				if err := Encode(kind, data, values); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkUnpack(b *testing.B) {
	const count = 1 << 14
	codes, scales, offsets := make([]int8, count), make([]float32, count/GroupValues), make([]float32, count/GroupValues)
	for _, kind := range Types() {
		if !kind.Quantized() {
			continue
		}
		data := make([]byte, kind.RowBytes(count))
		Random(kind, rand.New(rand.NewPCG(1, 2)), data, 0.02)
		b.Run(kind.String(), func(b *testing.B) {
			b.SetBytes(count)
			for b.Loop() {
				Unpack(kind, codes, scales, offsets, data)
			}
		})
	}
}
