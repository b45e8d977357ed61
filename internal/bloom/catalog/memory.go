package catalog

import (
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// memoryOf is [keyspace.Type.Memory].
func (c *Catalog) memoryOf(keys *keyspace.Tx, name []byte, record keyspace.Record) int64 {
	tx := transact.Of(keys)
	f, err := c.resolve(tx, name, record)
	if err != nil {
		tx.Abort(err)
		return 0
	}
	f.Lock.Lock()
	defer f.Lock.Unlock()
	return f.Memory()
}
