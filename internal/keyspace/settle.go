package keyspace

import (
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/workqueue"
)

const settlePause = 100 * time.Millisecond

// settle is a single server's answer to an unconfirmed commit: it finds out
// whether that was applied, and if so shows it. No other change is made
// meanwhile, since memory could come to disagree with the store.
func (k *Keyspace) settle(result *commitResult) {
	k.trouble.Store(&result.err)
	defer k.trouble.Store(nil)
	k.queue.RefuseClaimed(workqueue.ErrTimeout)
	for k.ctx.Err() == nil {
		revision, err := k.revisionIfApplied(result.inDoubt)
		if err != nil {
			time.Sleep(settlePause)
			continue
		}
		if revision >= 0 {
			result.add(result.inDoubt, revision)
			k.show(result.inDoubt)
		}
		k.release(result)
		return
	}
}

// revisionIfApplied returns -1 if the changes were not applied.
func (k *Keyspace) revisionIfApplied(changed slots) (int64, error) {
	// Commits are applied in order, so once another succeeds, the earlier one is decided.
	if err := k.clock.Save(k.ctx, k.store); err != nil {
		return 0, err
	}
	var keys []string
	for name := range changed {
		keys = append(keys, storeKey(name))
	}
	entries, err := k.store.Get(k.ctx, keys...)
	revision := int64(-1)
	for _, entry := range entries {
		if entry.Revision != changed[nameOf(entry.Key)].stored.revision {
			revision = max(revision, entry.Revision)
		}
	}
	return revision, err
}

// thawOthers lets the counters go on that an unconfirmed batch has only read, or moved on in memory.
func (k *Keyspace) thawOthers(result *commitResult) {
	involved := map[Object]bool{}
	for _, object := range result.created {
		involved[object] = true
	}
	for _, some := range []slots{result.applied, result.inDoubt} {
		for _, s := range some {
			involved[s.stored.Object], involved[s.current.Object] = true, true
		}
	}
	for _, counter := range k.frozen {
		if !involved[counter] {
			counter.Thaw()
		}
	}
}

// distrust is a cluster's answer to an unconfirmed commit, which etcd may apply
// at any later time. Ranges are given up, and filters are put in doubt.
func (k *Keyspace) distrust(result *commitResult) {
	kept := map[Object]bool{}
	for name, s := range result.inDoubt {
		if !s.changed || s.routine {
			continue
		}
		if resident := k.resident(name); resident != nil {
			k.evict(name, resident)
		}
		for _, record := range []Record{s.stored, s.current} {
			if record.Kind == Filter && record.Object != nil {
				k.shared.doubt(record, name).mayAppear = true
				kept[record.Object] = true
			}
		}
	}
	result.created = slices.DeleteFunc(result.created, func(object Object) bool { return kept[object] })
}
