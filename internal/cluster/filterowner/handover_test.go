package filterowner

import (
	"testing"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func (n *node) revisionOf(key string) int64 {
	entry, err := engine.Get(n.t.Context(), n.engine, key)
	testkit.Must(n.t, err)
	return entry.Revision
}

// A commit that is on its way compares only the contact record, and the new owner has not been told of it.
func TestAHandoverComesAfterAFence(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		id, contact := a.owner.Folder, peer.Key(a.owner.Folder)
		compared := a.revisionOf(contact)
		a.cannotFence.Store(true)
		testkit.Is(t, a.owner.HandOver(t.Context(), id, b.owner.Folder), errGathering)
		a.expectInSync(a, b)
		a.Script("BF.ADD f y -> :1")

		a.cannotFence.Store(false)
		testkit.Must(t, a.owner.HandOver(t.Context(), id, b.owner.Folder))
		a.expectInSync(b, a)
		fenced, handedOver := a.revisionOf(contact), a.revisionOf(groupKey(id))
		if fenced <= compared || fenced >= handedOver {
			t.Errorf("the contact record went from %d to %d, and the handover was at %d", compared, fenced, handedOver)
		}
	})
}
