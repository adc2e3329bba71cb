package cli

import (
	"context"

	"mkbundle/internal/static"
	"mkbundle/runtime/internal/confine"
	"mkbundle/runtime/internal/startup"
)

func (o *options) defineConfinement(g *flagGroup) {
	g.BoolVar(&o.unsecure, g.spelled("--unsecure"), false, "do not give up programs, connections and the server's files once the model is loaded")
	g.Bool(g.spelled("--confine-reads"), false, "accepted for llamafile's sake: the server always gives up reading files")
}

// reachGPU starts the program again if it is static and may want a GPU's driver.
// So it must come before any input is read and any port is bound.
func (a *app) reachGPU(ctx context.Context) {
	if a.OwnsProcess && static.Problem() != nil && a.options.gpu.MayLoadDriver(a.options.mode.name == modeDoctor) {
		static.Restart(ctx)
	}
}

// confine gives up what the mode has no need of once its devices are open.
// Doctor gives up as much as the server, to report on all of it.
func (a *app) confine(gpus *startup.Result) confine.Report {
	if a.options.unsecure || !a.OwnsProcess {
		return confine.Report{Problems: []string{"--unsecure turns it off"}}
	}
	mode := a.options.mode.name
	report := confine.Apply(confine.Policy{GPU: len(gpus.Devices) > 0, AllFiles: mode != modeServer && mode != modeDoctor})
	if a.options.verbose && mode != modeDoctor {
		for _, line := range report.Lines() {
			a.notef("confinement: %s", line)
		}
	}
	return report
}
