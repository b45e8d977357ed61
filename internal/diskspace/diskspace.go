// Package diskspace keeps the last of a disk for the IDs' ceiling, by refusing other writes before the disk is full.
package diskspace

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Reserve has room for the store to flush its memtables and start a new log.
// On a small disk it is a quarter of the disk.
const Reserve = 48 << 20

// ErrLow is the cause of each refusal.
var ErrLow = errors.New("the disk is nearly full")

// A Use is what bytes are written for.
type Use int

const (
	// Growth must leave all of the reserve.
	Growth Use = iota
	// Cleanup frees space in the end, and so may use half of the reserve.
	Cleanup
)

// A Gauge estimates a disk's free space between measurements. Only Measure uses the disk.
type Gauge struct {
	fs            vfs.FS
	dir           string
	free, reserve atomic.Int64
}

// NewGauge measures the disk that holds a folder.
func NewGauge(fs vfs.FS, dir string) *Gauge {
	g := &Gauge{fs: fs, dir: dir}
	g.Measure()
	return g
}

// Measure asks the disk for its free space. A disk that does not tell is taken to be endless.
func (g *Gauge) Measure() {
	usage, err := g.fs.GetDiskUsage(g.dir)
	if err != nil || usage.TotalBytes == 0 {
		usage = vfs.DiskUsage{AvailBytes: math.MaxInt64}
	}
	g.free.Store(int64(min(usage.AvailBytes, math.MaxInt64)))
	g.reserve.Store(int64(min(usage.TotalBytes/4, Reserve)))
}

// Spend counts bytes that have been written since the last measurement.
func (g *Gauge) Spend(bytes int64) { g.free.Add(-bytes) }

func (g *Gauge) kept(use Use) int64 {
	if use == Cleanup {
		return g.reserve.Load() / 2
	}
	return g.reserve.Load()
}

// Allows reports whether there is room for some bytes.
func (g *Gauge) Allows(bytes int64, use Use) bool { return g.free.Load()-bytes >= g.kept(use) }

// Check fails with ErrLow unless the gauge Allows some bytes.
func (g *Gauge) Check(bytes int64, use Use) error {
	if g.Allows(bytes, use) {
		return nil
	}
	free, kept := g.free.Load(), g.kept(use)
	return fmt.Errorf("%w: %s has %d bytes free, and needs %d, of which %d are kept for IDs; "+
		"free some space, or enlarge the disk", ErrLow, g.dir, max(free, 0), bytes+kept, kept)
}

// IsFull reports whether an error comes from a lack of space, and so says nothing against the data.
func IsFull(err error) bool {
	return errors.Is(err, ErrLow) ||
		errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}
