package builtin

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/transport"
)

const (
	helloTimeout = 2 * time.Second
	largestHello = 1 << 20
)

// A hello is what a server says of itself to anyone who has the secret.
type hello struct {
	state
	// Process is new at each start.
	Process string   `json:"process"`
	Version string   `json:"version"`
	List    []string `json:"list"`
	Prefix  string   `json:"prefix"`
	// HasMember says that it runs a member of etcd, and Serves that the member takes clients.
	HasMember bool `json:"has_member"`
	Serves    bool `json:"serves"`
	WasUsed   bool `json:"was_used"`
}

// An answer is the hello from an address, or why there is none.
type answer struct {
	hello
	asked string
	err   error
}

func (n *Node) hello() hello {
	h := hello{
		state: n.current(), Process: n.process, Version: n.Version, List: n.List, Prefix: n.Prefix,
		HasMember: n.child.Load() != nil, Serves: n.report().Serves, WasUsed: n.WasUsed,
	}
	h.Address = n.Address
	return h
}

func (n *Node) answerHello(conn *tls.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(helloTimeout))
	var caller string
	if err := json.NewDecoder(io.LimitReader(conn, largestHello)).Decode(&caller); err != nil {
		return
	}
	n.noteCaller(caller)
	_ = json.NewEncoder(conn).Encode(n.hello()) // The caller asks again.
}

// noteCaller is how a server with an empty folder learns of a cluster whose survivors are not in its list.
func (n *Node) noteCaller(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address != "" && len(n.state.Lineage) == 0 {
		n.callers = union(n.callers, []string{address})
	}
}

// survey also asks those that have called this server while it was in no cluster.
func (n *Node) survey(ctx context.Context, addresses []string) []answer {
	n.mu.Lock()
	caller := n.state.Address
	if len(n.state.Lineage) == 0 {
		addresses = union(addresses, n.callers)
	}
	n.mu.Unlock()
	return survey(ctx, n.key, caller, addresses)
}

// CheckUnused fails unless all the servers in the list say that their folders have never served in a cluster. Otherwise
// an empty etcd is waiting for a move or a repair, and a cluster that began afresh in it could repeat values.
func (n *Node) CheckUnused(ctx context.Context) error {
	answers := n.survey(ctx, n.List)
	for _, a := range answers {
		if a.WasUsed {
			return fmt.Errorf("the data folder of %s has served in a cluster", a.asked)
		}
	}
	return n.hello().judge(answers).waitingFor()
}

// survey asks all the addresses at once. caller is the address of the one that asks, if that is in a cluster.
func survey(ctx context.Context, key *transport.Key, caller string, addresses []string) []answer {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	answers := make([]answer, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			h, err := ask(ctx, key, caller, address)
			answers[i] = answer{h, address, err}
		})
	}
	asking.Wait()
	return answers
}

func ask(ctx context.Context, key *transport.Key, caller, address string) (hello, error) {
	conn, err := key.Dial(ctx, address, lineage{}.name(), transport.Hello)
	if err != nil {
		return hello{}, err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline) // If it is closed, so says the read.
	if err := json.NewEncoder(conn).Encode(caller); err != nil {
		return hello{}, err
	}
	var h hello
	if err := json.NewDecoder(io.LimitReader(conn, largestHello)).Decode(&h); err != nil {
		return hello{}, err
	}
	return h, nil
}

// conflictWith is why the server that answered cannot be in one cluster with this one, or nil.
func (own hello) conflictWith(a answer) error {
	switch {
	case errors.Is(a.err, transport.ErrOtherSecret):
		return fmt.Errorf("%s has another secret, or is not a cluster port", a.asked)
	case a.err != nil:
		return nil //nolint:nilerr // A server that has not answered is in no conflict.
	case a.Address != a.asked:
		return fmt.Errorf("the server at %s calls itself %s, so its list disagrees", a.asked, a.Address)
	case !own.Lineage.isRelated(a.Lineage):
		return fmt.Errorf("%s is a member of another cluster than this data folder's", a.asked)
	case a.Prefix != own.Prefix:
		return fmt.Errorf("%s has --etcd-prefix %s, and this server has %s", a.asked, a.Prefix, own.Prefix)
	case len(own.Lineage)+len(a.Lineage) == 0 && !slices.Equal(own.List, a.List):
		return fmt.Errorf("the lists disagree: %s has --cluster %s, and this server has %s",
			a.asked, strings.Join(a.List, ","), strings.Join(own.List, ","))
	}
	return nil
}

// findings are a survey's answers, as one server sees them.
type findings struct {
	// latest is the state of the cluster as those with its latest name have it. It is zero if none has been founded.
	latest state
	// silent are the addresses that did not answer, and conflicts what is wrong with others.
	silent    []string
	conflicts []error
	// listedConflicts counts those of the conflicts that are with a server in the list.
	listedConflicts int
}

func (own hello) judge(answers []answer) findings {
	f := findings{latest: own.state}
	for _, a := range answers {
		conflict := own.conflictWith(a)
		if conflict == nil && !f.latest.Lineage.isRelated(a.Lineage) {
			conflict = fmt.Errorf("%s is a member of another cluster than the others in the list", a.asked)
		}
		switch {
		case conflict != nil:
			f.conflicts = append(f.conflicts, conflict)
			if slices.Contains(own.List, a.asked) {
				f.listedConflicts++
			}
		case a.err != nil:
			f.silent = append(f.silent, a.asked)
		case len(a.Lineage) > len(f.latest.Lineage):
			known := union(f.latest.Known, a.Known)
			f.latest = state{Lineage: a.Lineage, Voters: a.Voters, Servers: a.Servers, Known: known}
		case len(a.Lineage) == len(f.latest.Lineage):
			f.latest.Voters, f.latest.Known = union(f.latest.Voters, a.Voters), union(f.latest.Known, a.Known)
			f.latest.Servers = union(f.latest.Servers, a.Servers)
		}
	}
	return f
}

// waitingFor says who is missing, or is nil.
func (f findings) waitingFor() error {
	var reasons []string
	if len(f.silent) > 0 {
		reasons = append(reasons, "no answer from "+strings.Join(f.silent, ", "))
	}
	for _, conflict := range f.conflicts {
		reasons = append(reasons, conflict.Error())
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "; "))
}

// whyNoMajority speaks only of the voters, since no other server can help.
func (own hello) whyNoMajority(voters []string, answers []answer) string {
	answers = slices.DeleteFunc(slices.Clone(answers), func(a answer) bool { return !slices.Contains(voters, a.asked) })
	var reasons []string
	missing := own.judge(answers).waitingFor()
	if missing != nil {
		reasons = append(reasons, missing.Error())
	}
	for _, a := range answers {
		if a.err == nil && !a.HasMember && own.conflictWith(a) == nil {
			reasons = append(reasons, a.asked+" has no copy of etcd, as with an empty data folder, so it cannot vote")
		}
	}
	if len(reasons) == 0 {
		return "all the voters answer, but too few have their copy of etcd running"
	}
	return strings.Join(reasons, "; ")
}
