//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/nextid-project/nextid/internal/script"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

const releaseScript = `if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("del", KEYS[1]) else return 0 end`

// A conn is a client of our own, since redis-benchmark cannot pass a reply on to the next request.
type conn struct {
	net.Conn
	reader *bufio.Reader
}

func (t target) dial() (conn, error) {
	c, err := net.Dial("tcp", harness.Loopback(t.port))
	return conn{c, bufio.NewReader(c)}, err
}

func (c conn) close() error { return c.Close() }

// do fails unless the reply is a success other than null or 0.
func (c conn) do(words ...string) (string, error) {
	if _, err := c.Write([]byte(testkit.Request(words...))); err != nil {
		return "", err
	}
	reply, err := testkit.ReadValue(c.reader)
	if err == nil && (reply.Kind == '-' || reply.Text == "-1" || reply.Text == "0") {
		err = fmt.Errorf("%q: %v", words, reply)
	}
	return reply.Text, err
}

// A locker connects one client, and returns how that takes and frees a lock.
type locker func() (cycle func(name string) error, closer func() error, err error)

func (t target) locker(cycle func(c conn, name string) error) locker {
	return func() (func(string) error, func() error, error) {
		c, err := t.dial()
		return func(name string) error { return cycle(c, name) }, c.close, err
	}
}

func fencedCycle(c conn, name string) error {
	token, err := c.do("LOCK.ACQUIRE", name, "owner-of-"+name, "30000")
	if err == nil {
		_, err = c.do("LOCK.RELEASE", name, token)
	}
	return err
}

var releaseSHA = script.SHA([]byte(releaseScript))

func scriptedCycle(c conn, name string) error {
	_, err := c.do("SET", name, "owner-of-"+name, "NX", "PX", "30000")
	if err == nil {
		_, err = c.do("EVALSHA", releaseSHA, "1", name, "owner-of-"+name)
	}
	return err
}

func (b *bench) etcdLocker(client *clientv3.Client) locker {
	return func() (func(string) error, func() error, error) {
		session, err := concurrency.NewSession(client)
		return func(name string) error {
			mutex := concurrency.NewMutex(session, "/mutex/"+name)
			return errors.Join(mutex.Lock(b.ctx), mutex.Unlock(b.ctx))
		}, func() error { return session.Close() }, err
	}
}

var lockNames atomic.Int64

// cyclesPerSecond gives each cycle a name of its own.
func (b *bench) cyclesPerSecond(connect locker) (float64, error) {
	const clients = 50
	period := time.Duration(b.scale * float64(3*time.Second))
	first, errs := lockNames.Load(), make([]error, clients)
	var running sync.WaitGroup
	began := time.Now()
	for i := range clients {
		cycle, closer, err := connect()
		if err != nil {
			return 0, err
		}
		running.Go(func() {
			for errs[i] == nil && time.Since(began) < period {
				errs[i] = cycle("lock:" + strconv.FormatInt(lockNames.Add(1), 10))
			}
			errs[i] = errors.Join(errs[i], closer())
		})
	}
	running.Wait()
	return float64(lockNames.Load()-first) / time.Since(began).Seconds(), errors.Join(append(errs, b.ctx.Err())...)
}

func (b *bench) compareLocks(title string, ours, peer locker, goal float64) error {
	if !b.wants(title) {
		return nil
	}
	var ourRates, peerRates, ratios []float64
	for range b.rounds {
		our, err1 := b.cyclesPerSecond(ours)
		their, err2 := b.cyclesPerSecond(peer)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		ourRates, peerRates, ratios = append(ourRates, our), append(peerRates, their), append(ratios, our/their)
	}
	verdict := "none"
	if goal > 0 {
		verdict = fmt.Sprintf("%g× %s", goal, met(median(ratios) >= goal))
	}
	fmt.Printf("| %s | %s | %s | %.2f× | %s |\n", title, thousands(median(ourRates)), thousands(median(peerRates)), median(ratios), verdict)
	return nil
}

// reportHandOver times a queue of waiters that each release at once.
func (b *bench) reportHandOver(title string, server target) error {
	const waiters = 1000
	holder, err := server.dial()
	if err != nil || !b.wants(title) {
		return err
	}
	defer holder.Close()
	token, err := holder.do("LOCK.ACQUIRE", "queue", "holder", "600000")
	granted, errs := make([]float64, waiters), make([]error, waiters)
	var running sync.WaitGroup
	began := time.Now()
	for i := 0; i < waiters && err == nil; i++ {
		var c conn
		if c, err = server.dial(); err == nil {
			running.Go(func() {
				defer c.Close()
				token, err := c.do("LOCK.ACQUIRE", "queue", strconv.Itoa(i), "600000", "WAIT", "600000")
				granted[i] = time.Since(began).Seconds() * 1000
				_, released := c.do("LOCK.RELEASE", "queue", token)
				errs[i] = errors.Join(err, released)
			})
		}
	}
	time.Sleep(time.Second)
	_, released := holder.do("LOCK.RELEASE", "queue", token)
	running.Wait()
	slices.Sort(granted)
	var gaps []float64
	for i := range waiters - 1 {
		gaps = append(gaps, granted[i+1]-granted[i])
	}
	slices.Sort(gaps)
	fmt.Printf("\n%s: %.2f ms from one grant to the next, and %.2f ms at p99.\n", title, median(gaps), gaps[len(gaps)*99/100])
	return errors.Join(append(errs, err, released)...)
}

func lockSuite(b *bench) error {
	etcd, err := b.startEtcd()
	if err != nil {
		return err
	}
	single, err1 := b.startNextid()
	member, err2 := b.startNextid("--etcd", etcd)
	redis, err3 := b.startRedis("--appendonly", "yes", "--appendfsync", "always")
	client, err4 := clientv3.New(clientv3.Config{Endpoints: []string{etcd}, Logger: zap.NewNop()})
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	defer client.Close()
	load := "SCRIPT LOAD '" + releaseScript + "'"
	if err := errors.Join(redis.ask(load), single.ask(load)); err != nil {
		return err
	}
	if b.wants("Locks") {
		fmt.Print("\n| acquire and release | nextid /s | peer /s | ratio | target |\n|---|--:|--:|--:|---|\n")
	}
	return errors.Join(
		b.compareLocks("Locks beside Redis", single.locker(fencedCycle), redis.locker(scriptedCycle), 1),
		b.compareLocks("Locks by SET NX and the script, on both", single.locker(scriptedCycle), redis.locker(scriptedCycle), 0),
		b.compareLocks("Locks on etcd, beside its own mutex", member.locker(fencedCycle), b.etcdLocker(client), 0),
		b.reportHandOver("Locks with 1,000 waiters", single),
		b.reportHandOver("Locks with 1,000 waiters, on etcd", member))
}
