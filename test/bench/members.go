//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/test/harness"
)

// A clusterMember can be started again.
type clusterMember struct {
	target
	args []string
}

func (b *bench) launch(member *clusterMember) (err error) {
	member.Process, err = harness.Start(nil, b.binary, member.args...)
	if err == nil {
		b.running = append(b.running, member.Process)
	}
	return err
}

// threeMembers are a cluster that runs its own etcd. All start when a row first needs one. The second is
// asked a command while the third is stopped, so a filter that it makes has its copy on the first.
func (b *bench) threeMembers(command string) (members [3]lazy) {
	start := sync.OnceValues(func() ([]clusterMember, error) {
		started, err := b.startMembers(len(members))
		if err != nil {
			return nil, err
		}
		third := &started[2]
		third.Stop()
		if err := errors.Join(started[1].ask(command), b.launch(third)); err != nil {
			return nil, err
		}
		return started, third.AwaitAnswer(harness.Loopback(third.port))
	})
	for i := range members {
		members[i] = func() (target, error) {
			started, err := start()
			if err != nil {
				return target{}, err
			}
			return started[i].target, nil
		}
	}
	return members
}

// startMembers starts all before it waits for any, since none is ready alone.
func (b *bench) startMembers(count int) (members []clusterMember, err error) {
	var list []string
	for range count {
		list = append(list, harness.Loopback(harness.FreePort()))
	}
	clusterFlags := []string{"--cluster", strings.Join(list, ","), "--cluster-secret", rand.Text()}
	shared := slices.Concat(clusterFlags, b.serverArgs)
	for _, address := range list {
		member := clusterMember{target: target{port: harness.FreePort(), web: harness.Loopback(harness.FreePort())}}
		member.dir, err = os.MkdirTemp(b.dir, "member")
		if err != nil {
			return nil, err
		}
		own := []string{
			"--cluster-addr", address, "--port", member.port, "--http-addr", member.web, "--dir", member.dir,
		}
		member.args = slices.Concat(own, shared)
		if err := b.launch(&member); err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	for _, member := range members {
		err = errors.Join(err, member.AwaitAnswer(harness.Loopback(member.port)))
	}
	return members, err
}

// reportIdleMembers has a cluster of its own, which has served nothing.
func (b *bench) reportIdleMembers() error {
	const title = "An idle member of a cluster of three"
	if !b.wants(title) {
		return nil
	}
	defer b.stopAll()
	members, err := b.startMembers(3)
	if err != nil {
		return err
	}
	period := time.Duration(b.scaled(30_000)) * time.Millisecond
	b.under(title + "\n\n| member | server MB | its etcd MB | % of a core, both |\n|--:|--:|--:|--:|")
	for i, member := range members {
		child := member.EtcdChild().Pid
		before, err1 := harness.CPUOf(member.PID(), child)
		time.Sleep(period / 3)
		after, err2 := harness.CPUOf(member.PID(), child)
		server, _, err3 := member.Memory()
		etcd, _, err4 := harness.MemoryOf(child)
		if err := errors.Join(err1, err2, err3, err4); err != nil {
			return err
		}
		percent := 100 * (after - before).Seconds() / (period / 3).Seconds()
		fmt.Printf("| %d | %d | %d | %.2f |\n", i+1, server/1e6, etcd/1e6, percent)
	}
	return nil
}
