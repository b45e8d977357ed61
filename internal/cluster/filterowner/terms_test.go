package filterowner

import (
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

const (
	term    = 10 * time.Second
	refused = "DEL f -> -TRYAGAIN the filter's owner has lost its lease…"
)

func (n *node) beginTerm() {
	n.enrol()
	record := peer.Term{Seconds: int64(term.Seconds())}
	testkit.Must(n.t, engine.Save(n.t.Context(), n.engine, peer.TermKey(n.owner.Folder), record))
}

func TestATermIsWaitedOutFromTheEndOfItsLease(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		a.beginTerm()
		time.Sleep(2 * term)
		a.loseLease()
		time.Sleep(term - time.Millisecond)
		b.Script(refused)
		time.Sleep(2 * termsPeriod)
		b.Script("DEL f -> :1")
	})
}

func TestANewLeaseHasAWholeTerm(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		a.beginTerm()
		a.loseLease()
		time.Sleep(term - termsPeriod)
		a.beginTerm()
		a.loseLease()
		time.Sleep(term - time.Millisecond)
		b.Script(refused)
	})
}
