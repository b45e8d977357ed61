//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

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

// receive fails unless the reply is a success other than null or 0.
func (c conn) receive() (testkit.Value, error) {
	reply, err := testkit.ReadValue(c.reader)
	if err == nil && (reply.Kind == '-' || reply.Text == "-1" || reply.Text == "0") {
		err = fmt.Errorf("the reply was %v", reply)
	}
	return reply, err
}

func (c conn) do(words ...string) (testkit.Value, error) {
	if _, err := c.Write([]byte(testkit.Request(words...))); err != nil {
		return testkit.Value{}, err
	}
	reply, err := c.receive()
	if err != nil {
		err = fmt.Errorf("%q: %w", words[:min(len(words), 8)], err)
	}
	return reply, err
}

func (c conn) try(words ...string) error {
	_, err := c.do(words...)
	return err
}

// A cycler connects one client, and returns how that does one piece of work.
type cycler func() (cycle func(name string) error, closer func() error, err error)

func (t target) cycler(cycle func(c conn, name string) error) cycler {
	return func() (func(string) error, func() error, error) {
		c, err := t.dial()
		return func(name string) error { return cycle(c, name) }, c.close, err
	}
}

// A trial measures a rate once.
type trial func() (perSecond float64, err error)

var cycleNames atomic.Int64

// cyclesPerSecond gives each cycle a name of its own.
func (b *bench) cyclesPerSecond(clients int, connect cycler) trial {
	return func() (float64, error) {
		period := time.Duration(b.scale * float64(3*time.Second))
		first, errs := cycleNames.Load(), make([]error, clients)
		var running sync.WaitGroup
		began := time.Now()
		for i := range clients {
			cycle, closer, err := connect()
			if err != nil {
				return 0, err
			}
			running.Go(func() {
				for errs[i] == nil && time.Since(began) < period {
					errs[i] = cycle("name:" + strconv.FormatInt(cycleNames.Add(1), 10))
				}
				errs[i] = errors.Join(errs[i], closer())
			})
		}
		running.Wait()
		return float64(cycleNames.Load()-first) / time.Since(began).Seconds(), errors.Join(append(errs, b.ctx.Err())...)
	}
}

// onPeers makes a trial of Redis, and of its twin if it has one.
func (b *bench) onPeers(redis lazy, of func(target) trial) []trial {
	if b.valkey == "" {
		return []trial{redis.trial(of)}
	}
	return []trial{redis.trial(of), redis.trial(func(peer target) trial { return of(*peer.twin) })}
}

// compareRates prints a row. A goal of 0 means none. A second peer is Valkey.
func (b *bench) compareRates(title string, goal float64, ours trial, peers ...trial) error {
	if !b.wants(title) {
		return nil
	}
	trials := append([]trial{ours}, peers...)
	results := make([]samples, len(trials))
	for range b.rounds {
		for i, run := range trials {
			perSecond, err := run()
			if err != nil {
				return err
			}
			results[i] = append(results[i], sample{rate: perSecond})
		}
	}
	ratio, verdict := results[0].ratio(results[1], rate), "none"
	if goal > 0 {
		verdict = fmt.Sprintf("%g× %s", goal, met(ratio >= goal))
	}
	b.under("| a second | nextid | peer | ratio | beside Valkey | target |\n|---|--:|--:|--:|--:|---|")
	fmt.Printf("| %s | %s | %s | %.2f× | %s | %s |\n",
		title, thousands(results[0].median(rate)), thousands(results[1].median(rate)), ratio,
		besideValkey(results[0], results[2:]), verdict)
	return nil
}
