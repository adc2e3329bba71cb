package startup

import (
	"crypto/sha256"
	"errors"
	"os"

	"mkbundle/internal/gpu/driver"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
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
