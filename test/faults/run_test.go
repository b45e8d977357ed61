//go:build unix

// Package faults runs a single server, and three on three members of etcd, under load
// and under one fault after another, and then checks all that the clients were told.
package faults

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

var (
	duration  = flag.Duration("faults.duration", 25*time.Second, "how long to go on making faults")
	seed      = flag.Uint64("faults.seed", 1, "decides the faults and the requests")
	installed = flag.Bool("faults.installed-etcd", false, "use the etcd on the PATH, in place of the embedded server")
)

func TestMain(m *testing.M) {
	if config := os.Getenv(memberVariable); config != "" {
		serveAsMember(config)
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "nextid-faults"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var buildDir string

var builtBinary = sync.OnceValues(func() (string, error) {
	return harness.Build(buildDir, "nextid", append(harness.RaceFlags, "-tags", "steppedclock")...)
})

// A workload sends requests, and remembers the replies.
type workload interface {
	// step makes a few requests, and reports whether they were served.
	step(c *client) bool
	// check runs once the clients have stopped. It returns what it has counted.
	check(t *testing.T, w *world) string
}

func (w *world) everyWorkload() []workload {
	return []workload{
		newIDs(), newSequences(w), newCounts(w), newStrings(), newFilters(), newLocks(), newLinks(), newJobs(),
		newRenamedStrings(), newRenamedSequence(w), newRenamedFilters(), newShuttles(w), &workers{},
		newSeries(w), newRetries(),
	}
}

func TestCluster(t *testing.T) {
	testkit.Long(t)
	if _, err := exec.LookPath("etcd"); *installed && err != nil {
		t.Fatal(err)
	}
	w := newWorld(t)
	faults := slices.Concat(clusterFaults, diskFaults)
	w.run(func(random *rand.Rand) { w.makeFaults(faults, random, *duration) }, 1, w.everyWorkload()...)
}

func TestSingleServer(t *testing.T) {
	w := newSingleWorld(t)
	faults := slices.Concat(serverFaults, diskFaults)
	w.run(func(random *rand.Rand) { w.makeFaults(faults, random, *duration/4) }, 3, w.everyWorkload()...)
}

// run gives each workload some clients on each server.
func (w *world) run(makeFaults func(*rand.Rand), clientsEach int, workloads ...workload) {
	t := w.t
	ctx, stopClients := context.WithCancel(t.Context())
	var clients []*client
	var running sync.WaitGroup
	defer running.Wait()
	defer stopClients()
	for _, load := range workloads {
		for _, s := range slices.Repeat(w.servers, clientsEach) {
			c := newClient(t, len(clients), s.address)
			clients = append(clients, c)
			running.Go(func() { c.run(ctx, load) })
		}
	}

	makeFaults(rand.New(rand.NewPCG(*seed, 0)))
	for _, c := range clients {
		served := c.served.Load()
		isServed := func() bool { return c.served.Load() > served }
		if !syncx.Poll(ctx, 5*time.Millisecond, testkit.Patience, isServed) {
			stopClients()
			running.Wait()
			t.Fatalf("client %d is served no more; its last setback was %s", c.id, c.setback)
		}
	}
	stopClients()
	running.Wait()

	for _, load := range workloads {
		t.Log(load.check(t, w))
	}
}
