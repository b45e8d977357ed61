package generator_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nextid-project/nextid/generator"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "ids")
	check(err)
	defer os.RemoveAll(dir)

	ctx := context.Background()
	g, err := generator.New(ctx, generator.Config{
		Node:  7,
		Store: generator.FileStore(filepath.Join(dir, "ceiling.json")),
	})
	check(err)
	defer g.Close()

	id, err := g.Next(ctx)
	check(err)
	parts, err := g.Layout().Decode(id)
	check(err)
	fmt.Println("made by node", parts.Node)
	// Output: made by node 7
}

// Give each busy goroutine a lane, and take IDs in batches.
func ExampleLane_Fill() {
	ctx := context.Background()
	g, err := generator.New(ctx, generator.Config{})
	check(err)
	defer g.Close()

	const worker = 3
	ids := make([]int64, 10_000)
	check(g.Lane(worker).Fill(ctx, ids))
	fmt.Println(slices.IsSorted(ids))
	// Output: true
}

// An order's ID can carry the shard of its user.
func ExampleLayout_WithShard() {
	layout, err := generator.ParseLayout("time:41,node:6,seq:10,shard:6")
	check(err)
	ctx := context.Background()
	g, err := generator.New(ctx, generator.Config{Layout: layout})
	check(err)
	defer g.Close()

	id, err := g.Next(ctx)
	check(err)
	id, err = layout.WithShard(id, layout.ShardOf([]byte("user:42")))
	check(err)
	fmt.Println("table", id%64)
	// Output: table 6
}

func ExampleLayout_FirstID() {
	id, err := generator.DefaultLayout().FirstID(time.Date(2024, time.May, 17, 0, 0, 0, 0, time.UTC))
	check(err)
	fmt.Println("WHERE id >=", id)
	// Output: WHERE id >= 579095809228800000
}
