//go:build linux

package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nextid-project/nextid/test/harness"
)

// growthSuite makes a usual number of each thing through one pipeline, and then ten times as many, on a new server.
func growthSuite(b *bench) error {
	for _, family := range []struct {
		request string
		usual   float64
	}{
		{"INCR sequence:#", 50_000},
		{"SET string:# value", 50_000},
		{"LOCK.ACQUIRE lock:# owner 86400000", 50_000},
		{"BF.ADD filter:# item", 10_000},
		{"JOB.ADD q # DELAY 86400000", 100_000},
	} {
		for _, count := range []float64{family.usual, 10 * family.usual} {
			if !b.wants("Growth " + family.request) {
				continue
			}
			b.under("| made by | count | µs each | peak MB | disk MB | next start in ms |\n|---|--:|--:|--:|--:|--:|")
			if err := b.reportGrowth(family.request, int(count*b.scale)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) reportGrowth(request string, count int) error {
	defer b.stopAll()
	server, err := b.startNextid()
	if err != nil {
		return err
	}
	began := time.Now()
	numberedRequest := func(i int) []string {
		return strings.Fields(strings.ReplaceAll(request, "#", strconv.Itoa(i)))
	}
	err = server.fill(count, numberedRequest, func(string) {})
	each := time.Since(began).Seconds() * 1e6 / float64(count)
	_, peak, memoryErr := server.Memory()
	server.Kill()
	disk, began := harness.DiskUse(server.dir), time.Now()
	_, startErr := b.startNextidIn(server.dir)
	fmt.Printf("| `%s` | %s | %.0f | %d | %d | %d |\n",
		strings.Fields(request)[0], thousands(float64(count)), each, peak/1e6, disk/1e6,
		time.Since(began).Milliseconds())
	return errors.Join(err, memoryErr, startErr)
}
