package id

import (
	"context"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/store"
)

// markKey holds one mark for the folder, whichever node ID it runs under.
const markKey = "ids/mark"

// MarkStore keeps the generator's mark in a store that this server alone uses.
func MarkStore(s store.Store) generator.Store { return markStore{s} }

type markStore struct{ store store.Store }

func (m markStore) Load(ctx context.Context) (generator.Mark, error) {
	mark, _, err := store.GetJSON[generator.Mark](ctx, m.store, markKey)
	return mark, err
}

func (m markStore) Save(ctx context.Context, mark generator.Mark) error {
	return store.PutJSON(ctx, m.store, markKey, mark)
}
