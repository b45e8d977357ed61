package filterowner

import (
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAServerForgetsAGroupThatItHasLeftAndMayComeBack(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		id, old := a.owner.Folder, a.owner.holding(a.owner.Folder)
		testkit.Must(t, MoveOff(t.Context(), a.engine, a.owner.Folder))
		time.Sleep(longEnough + staleAfter)
		b.expectInSync(b)
		testkit.Equal(t, a.owner.holding(id), nil)
		late := replica.Header{Kind: replica.Open, Epoch: b.owner.view.Load().group(id).Epoch, Session: 1000}
		_, err := old.receive(t.Context(), replica.Message{Header: late})
		testkit.Is(t, err, errOldSession)

		testkit.Must(t, a.engine.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Delete(leavingPrefix + a.owner.Folder.String())
			return nil
		}))
		time.Sleep(longEnough)
		b.expectInSync(b, a)
		b.Script("BF.ADD f y -> :1")
		b.kill()
		b.revoke()
		time.Sleep(longEnough)
		a.Script("BF.MADD f x y z -> [:0 :0 :1]")
	})
}
