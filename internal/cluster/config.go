package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/engine"
)

// ConfigKey holds the Config.
const ConfigKey = "cluster/charter"

// FormatVersion is the latest version of the records in etcd that this build reads. A cluster starts at 1.
const FormatVersion = 2

// ErrBlocked means that etcd has lost data, so that nothing in it can be believed.
var ErrBlocked = errors.New("the cluster is blocked until `nextid cluster repair` is run")

// A Config is what all the servers must agree on.
type Config struct {
	Format int       `json:"nextid_format"`
	Layout string    `json:"layout"`
	Epoch  time.Time `json:"epoch"`
	// Generations has one entry from the founding, and one from each repair.
	Generations Generations `json:"eras"`
	// LatestSeen is the latest generation of any server that has blocked the cluster. A repair's must be later.
	LatestSeen Generation `json:"latest_seen,omitempty"`
	// Blocked is why no server may go on until a repair.
	Blocked string `json:"blocked,omitempty"`
}

// A Generation is named by when it began, in Unix microseconds.
type Generation int64

func newGeneration() Generation { return Generation(time.Now().UnixMicro()) }

// Generations are a cluster's, the oldest first.
type Generations []Generation

// Last returns the current generation, or 0 if there is none.
func (all Generations) Last() Generation {
	if len(all) == 0 {
		return 0
	}
	return all[len(all)-1]
}

// Suits returns nil if a server with the given layout may use the cluster, and otherwise the reason.
func (c Config) Suits(layout generator.Layout) error {
	switch {
	case c.Format > FormatVersion:
		return fmt.Errorf("the cluster has format %d, from a newer nextid; "+
			"this one reads up to format %d, so upgrade nextid",
			c.Format, FormatVersion)
	case c.Layout != layout.String() || !c.Epoch.Equal(layout.Epoch()):
		return fmt.Errorf("the cluster has --layout %s --epoch %s, "+
			"and IDs with layout %v and epoch %s could repeat its own",
			c.Layout, c.Epoch.Format(time.RFC3339Nano), layout, layout.Epoch().Format(time.RFC3339Nano))
	}
	return nil
}

// Blockage returns an [ErrBlocked] if the cluster is blocked, and otherwise nil.
func (c Config) Blockage() error {
	if c.Blocked == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrBlocked, c.Blocked)
}

// Unblock begins a generation that is later than all that any server is known to have seen.
func (c *Config) Unblock() {
	next := max(newGeneration(), c.Generations.Last()+1, c.LatestSeen+1)
	c.Blocked, c.Generations = "", append(c.Generations, next)
}

// Amend changes the Config, founding the cluster if there is none. change may be run again.
func Amend(ctx context.Context, e engine.Engine, layout generator.Layout, change func(*Config) error) (Config, error) {
	return update(ctx, e, ConfigKey, func(c *Config) error {
		if len(c.Generations) == 0 {
			*c = Config{
				Format: 1, Layout: layout.String(), Epoch: layout.Epoch(), Generations: Generations{newGeneration()},
			}
		}
		return change(c)
	})
}

// update changes a record, and writes it unless it is then as before.
func update[T any](ctx context.Context, e engine.Engine, key string, change func(*T) error) (record T, err error) {
	err = e.Update(ctx, func(tx *engine.Tx) (err error) {
		record, err = engine.Decode[T](tx.Get(key))
		if err != nil || tx.Failed() {
			return err
		}
		before := engine.Encode(record)
		if err := change(&record); err != nil {
			return err
		}
		if after := engine.Encode(record); !bytes.Equal(after, before) {
			tx.Put(key, after)
		}
		return nil
	})
	return record, err
}
