//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// atLimit is the share of the responder's speed at which the client, not the server, is what is measured.
const atLimit = 0.95

// A comparison is a table: our command beside the peer's, under several loads.
type comparison struct {
	title      string
	ours, peer side
	// reply is a typical reply of ours, for the responder to send.
	reply string
	rows  []row
	// strict means that only the ratio meets a target, and reaching the limit does not.
	strict bool
}

// A row is a load and its target. Zero means no target.
type row struct {
	load
	ratio float64
	// orRate meets the target whatever the ratio.
	orRate float64
	// cpuRatio also asks for a p99 no worse than the peer's.
	cpuRatio float64
}

func (b *bench) wants(name string) bool {
	wanted := b.only.MatchString(name)
	b.matched = b.matched || wanted
	return wanted
}

// under begins a table, unless the last row was of that table. So one with no rows is not printed.
func (b *bench) under(header string) {
	if header != b.lastHeader {
		fmt.Print("\n", header, "\n")
	}
	b.lastHeader = header
}

// compareEach stops at the first error.
func (b *bench) compareEach(all ...comparison) error {
	for _, c := range all {
		err := b.compare(c)
		if err != nil {
			return err
		}
	}
	return nil
}

// compare prints a table in Markdown.
func (b *bench) compare(c comparison) error {
	rows := slices.DeleteFunc(slices.Clone(c.rows), func(r row) bool { return !b.wants(c.title + " " + r.options) })
	if len(rows) == 0 {
		return nil
	}
	nextid, err1 := c.ours.start()
	redis, err2 := c.peer.start()
	responder, err3 := b.startResponder(c.reply)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	b.under(c.title + "\n\n" +
		"| load | nextid /s | peer /s | ratio | beside Valkey | of limit | p99 ms | CPU µs | target |\n" +
		"|---|--:|--:|--:|--:|--:|--:|--:|---|")
	contenders := []contender{nextid, redis, {target: responder, command: c.ours.command}}
	if redis.twin != nil {
		contenders = append(contenders, contender{*redis.twin, redis.command, redis.before})
	}
	for _, r := range rows {
		results, err := b.alternate(r.load, contenders...)
		if err != nil {
			return err
		}
		ours, peer, limit := results[0], results[1], results[2]
		fmt.Printf("| `%s` | %s | %s | %.2f× | %s | %.0f%% | %.2f / %.2f | %.2f / %.2f | %s |\n", r.options,
			thousands(ours.median(rate)), thousands(peer.median(rate)), ours.ratio(peer, rate),
			besideValkey(ours, results[3:]), 100*ours.ratio(limit, rate),
			ours.median(p99), peer.median(p99), ours.median(cpu), peer.median(cpu),
			r.verdict(ours, peer, limit, c.strict))
	}
	return nil
}

func besideValkey(ours samples, valkey []samples) string {
	if len(valkey) == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f×", ours.ratio(valkey[0], rate))
}

func (r row) verdict(ours, peer, limit samples, strict bool) string {
	if r.ratio == 0 {
		return "none"
	}
	speed := "MISSED"
	switch {
	case ours.ratio(peer, rate) >= r.ratio:
		speed = "met"
	case r.orRate > 0 && ours.median(rate) >= r.orRate:
		speed = "met at the layout's rate"
	case !strict && ours.ratio(limit, rate) >= atLimit:
		speed = "met at the limit"
	}
	verdicts := []string{fmt.Sprintf("%g× %s", r.ratio, speed)}
	if r.cpuRatio > 0 {
		verdicts = append(verdicts, "p99 "+met(ours.ratio(peer, p99) <= 1),
			"CPU "+met(ours.ratio(peer, cpu) <= r.cpuRatio))
	}
	return strings.Join(verdicts, ", ")
}

func met(ok bool) string {
	if ok {
		return "met"
	}
	return "MISSED"
}

func thousands(n float64) string {
	text := fmt.Sprintf("%.0f", n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
