package builtin

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/cluster/transport"
	"github.com/nextid-project/nextid/internal/testkit"
)

// answering is a server with an empty folder, which only says hello.
func answering(t *testing.T, key *transport.Key) *Node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	n := &Node{Options: Options{Address: listener.Addr().String()}, key: key, port: transport.Serve(listener, key)}
	n.process = n.Address
	return n
}

func TestSurvivorOutsideTheListPreventsAFounding(t *testing.T) {
	t.Parallel()
	key, err := transport.NewKey("a secret that the tests share")
	testkit.Must(t, err)
	empty, survivor := []*Node{answering(t, key), answering(t, key), answering(t, key)}, answering(t, key)
	slices.SortFunc(empty, func(a, b *Node) int { return strings.Compare(a.Address, b.Address) })
	list := []string{empty[0].Address, empty[1].Address, empty[2].Address}
	survivor.state = state{Address: survivor.Address, Lineage: lineage{"x"}, Known: list}
	for _, n := range append(empty, survivor) {
		n.List = list
		n.port.Handle(transport.Hello, n.answerHello)
	}
	first := empty[0]
	awaitEntry := func() (how entry) {
		testkit.Eventually(t, "all have answered", func() bool {
			how, _, _ = first.hello().chooseEntry(first.survey(t.Context(), list))
			return how != wait
		})
		return how
	}

	testkit.Equal(t, awaitEntry(), found)
	first.OnlyJoins = true
	testkit.Eventually(t, "it declines to found", func() bool {
		return errors.Is((&keeper{Node: first}).enter(t.Context()), errMayNotFound)
	})
	testkit.Eventually(t, "the survivor has called", func() bool {
		return survivor.survey(t.Context(), list)[0].err == nil
	})
	testkit.Equal(t, awaitEntry(), join)
}

func TestClusterBeginsAfreshOnlyIfNoFolderHasServed(t *testing.T) {
	t.Parallel()
	key, err := transport.NewKey("a secret that the tests share")
	testkit.Must(t, err)
	own, unused, used, silent := answering(t, key), answering(t, key), answering(t, key), answering(t, key)
	used.WasUsed = true
	for _, n := range []*Node{own, unused, used} {
		n.state.Lineage = lineage{"x"}
		n.port.Handle(transport.Hello, n.answerHello)
	}
	reasons := map[*Node]string{used: "has served in a cluster", silent: "no answer from", unused: "<nil>"}
	for other, want := range reasons {
		asker := &Node{Options: own.Options, key: key, state: own.state}
		asker.List = []string{own.Address, other.Address}
		testkit.Eventually(t, "the answer is "+want, func() bool {
			return strings.Contains(fmt.Sprint(asker.CheckUnused(t.Context())), want)
		})
	}
}

func TestOnlyVotersAreBlamedForALostMajority(t *testing.T) {
	own, silence := hello{state: state{Address: "a", Lineage: lineage{"x"}}, HasMember: true}, errors.New("refused")
	answers := []answer{
		{hello: own, asked: "a"},
		{hello: hello{state: state{Address: "b"}}, asked: "b"},
		{asked: "c", err: silence},
		{asked: "removed", err: silence},
		{hello: hello{state: state{Address: "non-voter"}}, asked: "non-voter"},
	}
	testkit.Equal(t, own.whyNoMajority([]string{"a", "b", "c"}, answers),
		"no answer from c; b has no copy of etcd, as with an empty data folder, so it cannot vote")
}
