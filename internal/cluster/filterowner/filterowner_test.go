package filterowner

import (
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAnOwnerSeesAnotherServersChangeAtOnce(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		b.Script("BF.EXISTS f x -> -ERR forwarded\nRENAME f g -> +OK")
		a.Script("BF.EXISTS f x -> :0\nBF.EXISTS g x -> :1")
		a.review()
		a.expect("g", true, "1")
		b.Script("DEL g -> :1")
		a.Script("BF.EXISTS g x -> :0")
		a.review()
		a.expect("g", false, "0")
	})
}

func TestAChangeThatNeverLandsIsFencedOffBeforeTheFilterIsListed(t *testing.T) {
	inCluster(t, func(t *testing.T, a, _ *node) {
		record := a.record("f")
		testkit.Must(t, a.owner.Invalidate(t.Context(), uuid.Nil, 0, record.Value, record.Revision, "f", "g"))
		time.Sleep(longestCommit.Duration() - reviewPeriod)
		a.expect("f", false, "1")
		a.Script("BF.EXISTS f x -> :1\nBF.ADD f y -> :1")
		time.Sleep(time.Second)
		a.expect("f", true, "1")
		if a.fences.Load() != 1 {
			t.Errorf("there were %d fences", a.fences.Load())
		}
	})
}

func TestAnInvalidationDoesNotOutlastAFence(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		record := a.record("f")
		contact, err := engine.Get(t.Context(), a.engine, peer.Key(a.owner.Folder))
		testkit.Must(t, errors.Join(err, a.Fence(t.Context())))
		told := invalidation{string(record.Value), record.Revision, "f", "f", a.owner.Folder, 0, false}
		b.owner.told.Store(told, contact.Revision)
		b.Script("DEL f -> :1")
		a.Script("BF.EXISTS f x -> :0")
	})
}

func TestAFilterThatMayYetBeCreatedIsKeptUntilTheFence(t *testing.T) {
	inCluster(t, func(t *testing.T, a, _ *node) {
		record := a.record("f")
		testkit.Must(t, a.engine.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Delete(keyspace.KeyOf("f"))
			return nil
		}))
		creation := catalog.Move{ID: catalog.IDOf(record), New: catalog.Key{Name: "f", Record: record}}
		a.owner.Ended([]catalog.Move{creation}, engine.Unknown)
		a.review()
		a.expect("f", false, "1")
		time.Sleep(longestCommit.Duration() + time.Second)
		a.expect("f", false, "0")
	})
}

func TestAnOwnerWithoutALeaseTrustsNothingThatItKnew(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		a.Script("BF.ADD kept x -> :1")
		a.loseLease()
		a.Script("DEL f -> -TRYAGAIN this server's lease…")
		b.Script("RENAME f g -> -TRYAGAIN the filter's…\nDEL f -> :1")
		a.Script("BF.EXISTS f x -> :0")
		a.enrol()
		a.expect("f", false, "1")
		a.expect("kept", true, "1")
	})
}

func TestAFilterWhoseExpiredKeyAnotherServerRemovesIsFreed(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		a.Script("PEXPIRE f 1000 -> :1")
		time.Sleep(800 * time.Millisecond)
		a.expect("f", false, "1") // Its deadline is near.
		testkit.Must(a.t, a.owner.Keys.Close())
		time.Sleep(201 * time.Millisecond)
		b.Script("EXISTS f -> :0")
		time.Sleep((periodsToTidy + 1) * reviewPeriod)
		a.expect("f", false, "0")
	})
}
