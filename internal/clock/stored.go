package clock

import (
	"context"

	"github.com/nextid-project/nextid/internal/store"
)

// Key is where a Reading is stored.
const Key = "keys/clock"

// Load resumes from the Reading in a store.
func (c *Clock) Load(ctx context.Context, s store.Store) error {
	last, _, err := store.GetJSON[Reading](ctx, s, Key)
	if err == nil {
		c.Resume(last)
	}
	return err
}

// Save stores a Reading.
func (c *Clock) Save(ctx context.Context, s store.Store) error {
	reading := c.Read()
	err := store.PutJSON(ctx, s, Key, reading)
	if err == nil {
		c.Stored(reading)
	}
	return err
}
