//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// benchBits is the size of a crawler's filter.
const benchBits = 1 << 30

// bitmapSuite has a client of its own, since redis-benchmark pads its random numbers with zeros,
// which Redis refuses in an offset.
func bitmapSuite(b *bench) error {
	fill := func(server target) error {
		_, err := b.sendBits(server, "SETBIT", 256, 2_000_000)
		return err
	}
	servers := []lazy{b.nextid().prepared(fill), b.redis("--appendonly", "yes").prepared(fill)}
	for _, name := range []string{"SETBIT", "GETBIT"} {
		for _, l := range []struct{ depth, requests int }{{1, 200_000}, {16, 1_600_000}, {256, 5_120_000}} {
			title := fmt.Sprintf("%s beside Redis's with appendonly yes, -c 50 -P %d", name, l.depth)
			if !b.wants(title) {
				continue
			}
			results := make([]samples, len(servers))
			for turn := range b.rounds * len(servers) {
				server, err := servers[turn%len(servers)]()
				if err != nil {
					return err
				}
				s, err := b.sendBits(server, name, l.depth, l.requests)
				if err != nil {
					return err
				}
				results[turn%len(servers)] = append(results[turn%len(servers)], s)
			}
			ours, peer := results[0], results[1]
			ratio := ours.ratio(peer, rate)
			b.under("| random bits of 2^30 | nextid /s | peer /s | ratio | CPU µs | target |\n" +
				"|---|--:|--:|--:|--:|---|")
			fmt.Printf("| %s | %s | %s | %.2f× | %.2f / %.2f | 1× %s |\n", title, thousands(ours.median(rate)),
				thousands(peer.median(rate)), ratio, ours.median(cpu), peer.median(cpu), met(ratio >= 1))
		}
	}
	return nil
}

// sendBits encodes its requests before the timing begins.
func (b *bench) sendBits(server target, name string, depth, requests int) (sample, error) {
	const clients = 50
	batchesEach := max(1, b.scaled(requests)/clients/depth)
	conns, batches := make([]conn, clients), make([][][]byte, clients)
	for i := range conns {
		var err error
		if conns[i], err = server.dial(); err != nil {
			return sample{}, err
		}
		defer conns[i].Close()
		for range batchesEach {
			batches[i] = append(batches[i], randomBits(name, depth))
		}
	}
	errs := make([]error, clients)
	var running sync.WaitGroup
	before, err1 := server.CPU()
	began := time.Now()
	for i, c := range conns {
		running.Go(func() { errs[i] = c.exchangeBits(batches[i], depth) })
	}
	running.Wait()
	took, total := time.Since(began), float64(clients*batchesEach*depth)
	after, err2 := server.CPU()
	s := sample{rate: total / took.Seconds(), cpuMicros: float64((after - before).Microseconds()) / total}
	return s, errors.Join(err1, err2, errors.Join(errs...))
}

func randomBits(name string, count int) (batch []byte) {
	for range count {
		words := []string{name, "bitmap", strconv.Itoa(rand.IntN(benchBits))}
		if name == "SETBIT" {
			words = append(words, "1")
		}
		batch = append(batch, testkit.Request(words...)...)
	}
	return batch
}

func (c conn) exchangeBits(batches [][]byte, depth int) error {
	const replySize = len(":0\r\n")
	replies := make([]byte, depth*replySize)
	for _, batch := range batches {
		if _, err := c.Write(batch); err != nil {
			return err
		}
		if _, err := io.ReadFull(c.Conn, replies); err != nil {
			return err
		}
		for reply := range slices.Chunk(replies, replySize) {
			if reply[0] != ':' {
				return fmt.Errorf("the replies were %.200q", replies)
			}
		}
	}
	return nil
}

// windowSuite measures a window with all five generations, the earlier four of them full, beside a plain filter.
func windowSuite(b *bench) error {
	const (
		fullQuarter = 2_000_000
		quarter     = 3 * time.Second
	)
	items, wait := b.scaled(fullQuarter), time.Duration(b.scale*float64(quarter))
	add := randomItems + "BF.ADD filter item:__rand_int__"
	// Filling takes a window's time, and only a quarter is left to measure in. So each run has a filter of its own.
	run := func(server lazy, options, command string, l load) trial {
		return server.trial(func(t target) trial {
			return func() (float64, error) {
				reserve := fmt.Sprintf("BF.RESERVE filter 0.01 %d %s", 4*items, options)
				if err := t.ask("DEL filter", reserve); err != nil {
					return 0, err
				}
				for range 4 {
					began := time.Now()
					_, err := b.measure(load{deeplyPipelined.options, fullQuarter}, contender{target: t, command: add})
					if err != nil {
						return 0, err
					}
					if options != "" {
						time.Sleep(wait + wait/50 - time.Since(began))
					}
				}
				s, err := b.measure(l, contender{target: t, command: command})
				return s.rate, err
			}
		})
	}
	nextid, window := b.nextid(), fmt.Sprint("WINDOW ", (4*wait).Milliseconds())
	for _, name := range []string{"BF.ADD", "BF.EXISTS"} {
		command := randomItems + name + " filter item:__rand_int__"
		for _, l := range []load{{pipelined.options, 1_600_000}, {deeplyPipelined.options, 1_920_000}} {
			title := name + " on a window beside a plain filter, " + l.options
			ours, plain := run(nextid, window, command, l), run(nextid, "", command, l)
			if err := b.compareRates(title, 0.6, ours, plain); err != nil {
				return err
			}
		}
	}
	return nil
}
