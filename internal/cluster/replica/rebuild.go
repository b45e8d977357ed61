package replica

import "context"

// rebuild sends a snapshot. All the changes since it began stay in the backlog, to follow it.
func (c *Copy) rebuild(ctx context.Context, s Session) (Receipt, error) {
	r := c.r
	memory, _ := r.Group.WAL.Memory()
	r.mu.Lock()
	isRequired := c.isRequired
	if !isRequired {
		c.isAttached, c.acked, c.mostLag = true, r.head.Load(), uint64(max(leastLag, memory/2))
	}
	r.mu.Unlock()
	if isRequired {
		return Receipt{}, ErrMustRebuild
	}
	receipt, err := c.send(ctx, s, Message{Header: Header{Kind: Reset}})
	if err != nil {
		return receipt, err
	}
	var entries []byte
	flush := func() (err error) {
		err = s.Throttle(ctx, len(entries))
		if err == nil {
			receipt, err = c.send(ctx, s, Message{Header{Kind: Snapshot}, entries})
		}
		entries = entries[:0]
		return err
	}
	err = r.Group.WAL.Records(ctx, func(records []byte) error {
		entries = appendEntry(entries, recordsEntry, 0, records)
		return flush()
	})
	if err != nil {
		return receipt, err
	}
	for listing := range r.options.Catalog.Announced(r.Group) {
		entries = appendEntry(entries, listEntry, listing.ID, encodeListing(listing))
		if len(entries) < largestMessage {
			continue
		}
		if err := flush(); err != nil {
			return receipt, err
		}
	}
	err = flush()
	return receipt, err
}
