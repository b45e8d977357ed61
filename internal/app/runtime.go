package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const leastGarbage = 16 << 20

// paceCollector retunes the garbage collector after each cycle, unless GOGC is set.
//
// By default garbage may grow to the size of the live heap. Ours is mostly
// buffers and bitmaps, which cost a collection nothing, so there is no reason to
// let them double the memory. Garbage is allowed in proportion to what must be scanned.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	live, scanned := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	if live > 0 {
		debug.SetGCPercent(int(min(100, 100*max(leastGarbage, scanned, live/32)/live)))
	}
	// An object that is already garbage is cleaned up after the next cycle.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// abortOnCrash has a panic or a fatal error end the process with SIGABRT.
// Go's exit code for those is 2, which a supervisor would take for a wrong setting, and not restart.
func abortOnCrash() { debug.SetTraceback("crash") }

// spareProcessors lets a loop that wakes run at once, unless GOMAXPROCS is set.
// The kernel would give it a core, but Go has it wait for a busy goroutine's processor.
func spareProcessors(eventLoops int) {
	if wanted := 2*eventLoops + 2; os.Getenv("GOMAXPROCS") == "" && eventLoops > 0 && wanted > runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(wanted)
	}
}
