package faults

import (
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nextid-project/nextid/internal/testkit"
)

// pastCommit is longer than a commit or the ceiling can wait.
const pastCommit = 3500 * time.Millisecond

var diskFaults = []fault{
	{"full disk", func(_ *world, random *rand.Rand, s, _ *server) {
		s.limitFiles(0)
		time.Sleep(pastCommit)
		if random.IntN(2) == 0 {
			s.limitFiles(unix.RLIM_INFINITY)
			return
		}
		s.Kill()
		s.serve()
	}},
}

// limitFiles fails each write beyond a size. Unlike a small file system, it needs no privilege.
func (s *server) limitFiles(size uint64) {
	testkit.Must(s.t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}
