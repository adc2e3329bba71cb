package runtime

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/cli"
)

// backends is the one list of backends. None registers itself, so none can
// vanish at link time.
var backends = cli.Backends{
	Host: func(o cli.HostOptions) (backend.Device, error) { return cpu.New(cpu.Options(o)) },
	GPU:  gpu.New,
}
