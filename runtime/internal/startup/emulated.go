package startup

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"os"

	"mkbundle/internal/gpu/driver"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/timing"
)

// The tests' stand-in compilers and driver run the kernels on a CPU, hundreds of
// times slower than the CPU backend. They count only where this variable is 1.
const emulateVariable = "MKBUNDLE_EMULATE"

func refuseEmulated(d *driver.Driver, name string) error {
	if d.Emulated() && os.Getenv(emulateVariable) != "1" {
		return &failure{unloadable, name + " is the tests' emulator, not the vendor's; take the stand-ins off PATH and LD_LIBRARY_PATH"}
	}
	return nil
}

// injectedTimings returns what stands for an emulated GPU's timings, which would
// always rule it out: the JSON in MKBUNDLE_EMULATE_TIMINGS, or none. With the word
// "measure" there, it is timed after all.
func injectedTimings() (t timing.Timings, injected bool) {
	text := os.Getenv(emulateVariable + "_TIMINGS")
	_ = json.Unmarshal([]byte(text), &t) // anything else leaves it untimed
	return t, text != "measure"
}

// An emulated device says so in its name. Given a seed in MKBUNDLE_EMULATE_REFUSE
// it also refuses one op in four, as a device with gaps in its kernels would.
type emulated struct {
	backend.Device
	seed string
}

func markEmulated(device backend.Device) backend.Device {
	return emulated{device, os.Getenv(emulateVariable + "_REFUSE")}
}

func (e emulated) Info() backend.Info {
	info := e.Device.Info()
	info.Name += " [emulated]"
	return info
}

func (e emulated) Check(o op.Op, l backend.Limits) error {
	if e.seed != "" && sha256.Sum256([]byte(e.seed + o.Name))[0]%4 == 0 {
		return errors.New("refused at random")
	}
	return e.Device.Check(o, l)
}
