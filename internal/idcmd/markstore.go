package idcmd

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/store"
)

// markKey holds one mark for the folder, whichever node ID it runs under.
const markKey = "ids/mark"

// MarkStore keeps the generator's mark in a store that this server alone uses.
func MarkStore(s store.Store) generator.Store { return markStore{s} }

type markStore struct{ store store.Store }

func (m markStore) Load(ctx context.Context) (generator.Mark, error) {
	var mark generator.Mark
	entry, err := store.GetOne(ctx, m.store, markKey)
	if err != nil || !entry.Exists() {
		return mark, err
	}
	if err := json.Unmarshal(entry.Value, &mark); err != nil {
		return mark, fmt.Errorf("the record %s is damaged: %w", markKey, err)
	}
	return mark, nil
}

func (m markStore) Save(ctx context.Context, mark generator.Mark) error {
	value, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	_, err = m.store.Commit(ctx, store.Txn{Puts: []store.Put{{Key: markKey, Value: value}}})
	return err
}
