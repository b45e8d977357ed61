//go:build linux

package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// largeDeleteSuite measures how long one large command keeps another writer waiting.
func largeDeleteSuite(b *bench) error {
	const title, goalMs = "Stall of another writer during a DEL of 100,000 keys", 100
	if !b.wants(title) {
		return nil
	}
	nextid, err1 := b.nextid()()
	redis, err2 := b.durableRedis()()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	keys := b.scaled(100_000)
	ours, peer, err := b.inTurn(
		func() (sample, error) { return nextid.probeDuringDelete(keys) },
		func() (sample, error) { return redis.probeDuringDelete(keys) })
	if err != nil {
		return err
	}
	b.under(title + "\n\n| keys | longest SET in ms | on Redis with appendfsync always | target |\n|--:|--:|--:|---|")
	fmt.Printf("| %s | %.1f | %.1f | %d ms %s |\n",
		thousands(float64(keys)), ours.median(longest), peer.median(longest),
		goalMs, met(ours.median(longest) <= goalMs))
	return nil
}

func (t target) probeDuringDelete(keys int) (sample, error) {
	request := []string{"DEL"}
	for i := range keys {
		request = append(request, numbered(smallKey, i))
	}
	deleter, err := t.dial()
	if err != nil {
		return sample{}, err
	}
	defer deleter.Close()
	writer, err := t.dial()
	if err != nil {
		return sample{}, err
	}
	defer writer.Close()
	if err = t.fillNumbered(keys, setSmall); err != nil {
		return sample{}, err
	}

	var finished atomic.Bool
	deleted := make(chan error, 1)
	go func() {
		defer finished.Store(true)
		reply, err := deleter.do(request...)
		if err == nil && reply.Text != strconv.Itoa(keys) {
			err = fmt.Errorf("DEL of %d keys gave %v", keys, reply)
		}
		deleted <- err
	}()
	s, err := writer.probe(func(int) bool { return !finished.Load() }, "SET", "other", "value")
	return s, errors.Join(err, <-deleted)
}

// floodSuite times NEXTID while many clients pipeline and never read: on the same server, and on another, which shows
// what the shared cores explain.
// It judges the longest wait, since the few requests that meet the flood would vanish in a p99.
func floodSuite(b *bench) error {
	const title, goalMs = "Flood by 300 clients that pipeline and never read", 5
	const held = "SET held 0123456789abcdef"
	first, second := b.nextid().asked(held), b.nextid().asked(held)
	for _, request := range []string{"PING", "NEXTID", "GET held", "SET flooded value"} {
		name, _, _ := strings.Cut(request, " ")
		if !b.wants(title + " " + name) {
			continue
		}
		server, err1 := first()
		other, err2 := second()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		together, apart, err := b.inTurn(
			func() (sample, error) { return b.probeDuringFlood(server, server, request) },
			func() (sample, error) { return b.probeDuringFlood(server, other, request) })
		if err != nil {
			return err
		}
		b.under(title + ": another client's NEXTID, median / longest in ms\n\n" +
			"| they send | on the same server | on another | target |\n|---|--:|--:|---|")
		fmt.Printf("| %s | %.2f / %.1f | %.2f / %.1f | %d ms %s |\n", name,
			together.median(p50), together.median(longest), apart.median(p50), apart.median(longest),
			goalMs, met(together.median(longest) <= goalMs))
	}
	return nil
}

func (b *bench) probeDuringFlood(server, flooded target, request string) (sample, error) {
	const clients, bytesEach = 300, 1 << 20
	one := testkit.Request(strings.Fields(request)...)
	pipeline := []byte(strings.Repeat(one, b.scaled(bytesEach/len(one))))
	prober, err := server.dial()
	if err != nil {
		return sample{}, err
	}
	defer prober.Close()

	defer flooded.awaitCalm()
	var senders sync.WaitGroup
	defer senders.Wait()
	conns := make([]conn, clients)
	for i := range conns {
		if conns[i], err = flooded.dial(); err != nil {
			return sample{}, err
		}
		defer conns[i].Close()
	}
	for _, c := range conns {
		senders.Go(func() { _, _ = c.Write(pipeline) }) // The server may stop reading, and then closing ends the write.
	}
	end := time.Now().Add(time.Duration(b.scale * float64(3*time.Second)))
	return prober.probe(func(int) bool { return time.Now().Before(end) && b.ctx.Err() == nil }, "NEXTID")
}

// awaitCalm lets a server finish what it has read, which would otherwise fall into the next run.
func (t target) awaitCalm() {
	const period = 100 * time.Millisecond
	for range time.Minute / period {
		before, _ := t.CPU() // A server that has gone fails the next run.
		time.Sleep(period)
		after, _ := t.CPU()
		if after-before < period/10 {
			return
		}
	}
}
