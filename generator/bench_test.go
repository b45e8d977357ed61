package generator_test

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bwmarrin/snowflake"
	"github.com/sony/sonyflake"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/testkit"
)

// Run with -cpu 1,N. A 12-bit sequence caps any generator at 244 ns an ID, and
// hides the cost of the code, so each is also run with 21 bits.
var sequenceWidths = []struct {
	name, layout      string
	nodeBits, seqBits uint8
}{
	{"seq12", "time:41,node:10,seq:12", 10, 12},
	{"seq21", "time:41,node:1,seq:21", 1, 21},
}

func BenchmarkNextid(b *testing.B) {
	for _, width := range sequenceWidths {
		b.Run(width.name, func(b *testing.B) {
			layout, err := generator.ParseLayout(width.layout)
			testkit.Must(b, err)
			g, err := generator.New(b.Context(), generator.Config{
				Layout: layout,
				// A second of borrowing would flatter a benchmark that lasts a second.
				MaxAhead: 5 * time.Millisecond,
				Store:    generator.FileStore(filepath.Join(b.TempDir(), "ceiling.json")),
			})
			testkit.Must(b, err)
			defer g.Close()
			var lanes atomic.Uint64
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				lane, ctx := g.Lane(lanes.Add(1)), b.Context()
				for pb.Next() {
					if _, err := lane.Next(ctx); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}

func BenchmarkBwmarrin(b *testing.B) {
	for _, width := range sequenceWidths {
		b.Run(width.name, func(b *testing.B) {
			snowflake.NodeBits, snowflake.StepBits = width.nodeBits, width.seqBits
			node, err := snowflake.NewNode(1)
			testkit.Must(b, err)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					node.Generate()
				}
			})
		})
	}
}

// Sonyflake's layout is fixed, at 256 IDs in 10 ms.
func BenchmarkSonyflake(b *testing.B) {
	flake, err := sonyflake.New(sonyflake.Settings{MachineID: func() (uint16, error) { return 1, nil }})
	testkit.Must(b, err)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := flake.NextID(); err != nil {
				b.Error(err)
			}
		}
	})
}
