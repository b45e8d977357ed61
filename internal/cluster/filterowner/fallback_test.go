package filterowner

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

const (
	takingOver = "-TRYAGAIN the filter's owner…is down; a copy in sync is about to take over…"
	noCopy     = "-TRYAGAIN the filter's owner…DEL the filter and fill it again"
)

// reachOnly has the node find every server down but one, which answers "copy" to all that it is sent.
func (n *node) reachOnly(up *node) {
	n.forward = func(to uuid.UUID, steps []command.Step) error {
		if to != up.owner.Folder {
			return peer.ErrDown(to)
		}
		for i := range steps {
			steps[i].Reply = []byte("+copy\r\n")
		}
		return nil
	}
}

func TestOnlyLookupsGoToACopyWhileTheOwnerIsAway(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		third := a.start()
		third.reachOnly(b)
		third.Script(`
			BF.EXISTS f x -> +copy
			BF.INFO f     -> +copy
			BF.ADD f y    -> ` + takingOver + `
			MULTI         -> +OK
			BF.EXISTS f x -> +QUEUED
			EXEC          -> ` + takingOver)
		third.reachOnly(third)
		third.Script("BF.EXISTS f x -> " + takingOver)
	})
}

func TestOwnerWithNoCopyIsNotSaidToHaveOne(t *testing.T) {
	inCluster(t, func(_ *testing.T, _, b *node) {
		b.reachOnly(b)
		b.Script("BF.EXISTS f x -> " + noCopy + "\nBF.ADD f y -> " + noCopy)
	})
}

type peerClient struct{ blockingClient }

func (peerClient) IsPeer() bool { return true }

func TestAnotherServersLookupIsNotPassedToACopy(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		third := a.start()
		var lookup *command.Command
		third.forward = func(_ uuid.UUID, steps []command.Step) error {
			lookup = steps[0].Command
			return errCut
		}
		third.Do("BF.CARD", "f")
		third.reachOnly(b)
		steps := []command.Step{{Command: lookup, Words: [][]byte{[]byte("BF.CARD"), []byte("f")}}}
		err := server{third.owner, a.owner.Folder}.Forward(&command.Call{Client: peerClient{}}, steps, false)
		testkit.Equal(t, err != nil && strings.Contains(err.Error(), "about to take over"), true)
	})
}
