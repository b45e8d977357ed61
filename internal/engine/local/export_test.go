package local

// LargestBatch is the bytes beyond which updates wait for room.
const LargestBatch = largestBatch

// IsLoaded reports whether the table has been filled with all of a small store.
func (e *Engine) IsLoaded() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.table.parts[otherPart].shards[0].isComplete
}

// PebbleShows reports whether Pebble has a key, synced or not.
func (e *Engine) PebbleShows(key string) bool {
	_, closer, err := e.store.db.Get(dataKey(key))
	return err == nil && closer.Close() == nil
}

// Stored is all that Pebble holds.
func (e *Engine) Stored() (map[string]string, error) {
	iter, err := e.store.db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	all := map[string]string{}
	for iter.First(); iter.Valid(); iter.Next() {
		all[string(iter.Key())] = string(iter.Value())
	}
	return all, iter.Close()
}

// Flush moves the memtable into a table.
func (e *Engine) Flush() error { return e.store.db.Flush() }

// MeasureRoom does at once what the engine does a few times a second.
func (e *Engine) MeasureRoom() { e.measureRoom(true) }

// Memory is what the table takes.
func (e *Engine) Memory() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.table.size()
}
