package pool

// pause tells the core that this thread is only waiting.
func pause()
