//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
)

const releaseScript = `if redis.call("get", KEYS[1]) == ARGV[1] ` +
	`then return redis.call("del", KEYS[1]) else return 0 end`

func fencedCycle(c conn, name string) error {
	token, err := c.do("LOCK.ACQUIRE", name, "owner-of-"+name, "30000")
	if err == nil {
		_, err = c.do("LOCK.RELEASE", name, token.Text)
	}
	return err
}

var releaseSHA = sandbox.SHA([]byte(releaseScript))

func scriptedCycle(c conn, name string) error {
	_, err := c.do("SET", name, "owner-of-"+name, "NX", "PX", "30000")
	if err == nil {
		_, err = c.do("EVALSHA", releaseSHA, "1", name, "owner-of-"+name)
	}
	return err
}

// etcdMutex tries etcd's own lock, with fifty sessions on one client.
func (b *bench) etcdMutex(etcd func() (string, error)) trial {
	return func() (float64, error) {
		address, err := etcd()
		if err != nil {
			return 0, err
		}
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop()})
		if err != nil {
			return 0, err
		}
		defer client.Close()
		_, err = client.Get(b.ctx, "/mutex") // It connects before the timing begins.
		if err != nil {
			return 0, err
		}
		return b.cyclesPerSecond(50, b.etcdLocker(client))()
	}
}

func (b *bench) etcdLocker(client *clientv3.Client) cycler {
	return func() (func(string) error, func() error, error) {
		session, err := concurrency.NewSession(client)
		return func(name string) error {
			mutex := concurrency.NewMutex(session, "/mutex/"+name)
			return errors.Join(mutex.Lock(b.ctx), mutex.Unlock(b.ctx))
		}, func() error { return session.Close() }, err
	}
}

// reportHandOver times a queue of waiters that each release at once.
func (b *bench) reportHandOver(title string, start lazy) error {
	const waiters = 1000
	if !b.wants(title) {
		return nil
	}
	server, holder, err := start.dial()
	if err != nil {
		return err
	}
	defer holder.Close()
	token, err := holder.do("LOCK.ACQUIRE", "queue", "holder", "600000")
	granted, errs := make([]float64, waiters), make([]error, waiters)
	var running sync.WaitGroup
	began := time.Now()
	for i := 0; i < waiters && err == nil; i++ {
		var c conn
		c, err = server.dial()
		if err == nil {
			running.Go(func() {
				defer c.Close()
				token, err := c.do("LOCK.ACQUIRE", "queue", strconv.Itoa(i), "600000", "WAIT", "600000")
				granted[i] = time.Since(began).Seconds() * 1000
				_, released := c.do("LOCK.RELEASE", "queue", token.Text)
				errs[i] = errors.Join(err, released)
			})
		}
	}
	time.Sleep(time.Second)
	_, released := holder.do("LOCK.RELEASE", "queue", token.Text)
	running.Wait()
	slices.Sort(granted)
	var gaps []float64
	for i := range waiters - 1 {
		gaps = append(gaps, granted[i+1]-granted[i])
	}
	slices.Sort(gaps)
	fmt.Printf("\n%s: %.2f ms from one grant to the next, and %.2f ms at p99.\n",
		title, median(gaps), gaps[len(gaps)*99/100])
	return errors.Join(append(errs, err, released)...)
}

func lockSuite(b *bench) error {
	const load = "SCRIPT LOAD '" + releaseScript + "'"
	etcd := b.etcd()
	single, member := b.nextid().asked(load), b.member(etcd)
	fenced := func(server target) trial { return b.cyclesPerSecond(50, server.cycler(fencedCycle)) }
	scripted := func(server target) trial { return b.cyclesPerSecond(50, server.cycler(scriptedCycle)) }
	peers := b.onPeers(b.durableRedis().asked(load), scripted)
	return errors.Join(
		b.compareRates("Locks beside Redis", 1, single.trial(fenced), peers...),
		b.compareRates("Locks by SET NX and the script, on both", 1, single.trial(scripted), peers...),
		b.compareRates("Locks on etcd, beside its own mutex", 0, member.trial(fenced), b.etcdMutex(etcd)),
		b.reportHandOver("Locks with 1,000 waiters", single),
		b.reportHandOver("Locks with 1,000 waiters, on etcd", member))
}
