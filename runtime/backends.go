package runtime

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/cli"
)

// backends is the one list of backends. None registers itself, so none can
// vanish at link time.
var backends = cli.Backends{
	Host: func(int) (backend.Device, error) { return ref.New(), nil },
}
