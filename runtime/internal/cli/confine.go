package cli

import (
	"context"

	"mkbundle/internal/static"
	"mkbundle/runtime/internal/confine"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/startup"
)

// reachGPU starts the program again if it is static and may want a GPU's driver.
// So it must come before any input is read and any port is bound.
func (a *app) reachGPU(ctx context.Context) {
	if a.OwnsProcess && static.Problem() != nil && a.options.GPU.MayLoadDriver(a.options.Mode() == flags.ModeDoctor) {
		static.Restart(ctx)
	}
}

// confine gives up what the mode has no need of once its devices are open.
// Doctor gives up as much as the server, to report on all of it.
func (a *app) confine(gpus *startup.Result) confine.Report {
	if a.options.Unsecure || !a.OwnsProcess {
		return confine.Report{Problems: []string{"--unsecure turns it off"}}
	}
	mode := a.options.Mode()
	report := confine.Apply(confine.Policy{GPU: len(gpus.Devices) > 0, AllFiles: mode != flags.ModeServer && mode != flags.ModeDoctor})
	if a.options.Verbose && mode != flags.ModeDoctor {
		for _, line := range report.Lines() {
			a.notef("confinement: %s", line)
		}
	}
	return report
}
