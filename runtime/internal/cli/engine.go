package cli

// engineOptions size the engine, in every mode.
type engineOptions struct {
	threads, context, rows int
	kernels                string
}

func (o *engineOptions) defineEngine(g *flagGroup) {
	g.integer(&o.threads, "-t --threads", 0, -1, maxThreads, "compute on `N` threads (default: one for each core)")
	g.integer(&o.context, "-c --ctx-size", 0, 0, maxContext,
		"cache `N` tokens, shared by all requests (default: the trained length, as far as memory allows)")
	g.integer(&o.rows, "-ub --ubatch-size", 512, 1, maxRows, "compute at most `N` tokens in one step")
	g.StringVar(&o.kernels, g.spelled("--cpu-kernels"), "", "use the kernels of instruction set `NAME`, such as avx2 or portable (default: the best)")
}
