package id

import (
	"context"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/engine"
)

// markKey holds one high-water mark for the folder, whichever node ID it runs under.
const markKey = "ids/mark"

// MarkStore keeps the generator's high-water mark in an engine that this server alone uses.
func MarkStore(e engine.Engine) generator.Store { return markStore{e} }

type markStore struct{ engine engine.Engine }

func (m markStore) Load(ctx context.Context) (generator.Mark, error) {
	mark, _, err := engine.Load[generator.Mark](ctx, m.engine, markKey)
	return mark, err
}

func (m markStore) Save(ctx context.Context, mark generator.Mark) error {
	return engine.Save(ctx, m.engine, markKey, mark)
}
