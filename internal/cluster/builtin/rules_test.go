package builtin

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
	"github.com/nextid-project/nextid/internal/cluster/transport"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/testkit"
)

var abc = []string{"a", "b", "c"}

// server answers from an address. With no names it has never been in a cluster.
func server(address string, names ...string) answer {
	s := state{Address: address, Lineage: names}
	a := answer{asked: address, hello: hello{state: s, Process: address, List: abc}}
	if len(names) > 0 {
		a.Known = abc
	}
	return a
}

func changed(a answer, change func(*answer)) answer {
	change(&a)
	return a
}

func TestChooseEntry(t *testing.T) {
	silent := func(address string) answer { return answer{asked: address, err: errors.New("refused")} }
	stranger := func(address string) answer { return answer{asked: address, err: transport.ErrOtherSecret} }
	otherList := func(a *answer) { a.List = []string{"a", "b", "c", "d"} }
	otherPrefix := func(a *answer) { a.Prefix = "/p/" }
	for name, c := range map[string]struct {
		answers []answer // The first is the server's own.
		want    entry
		says    string
		isFinal bool
	}{
		"the first founds":        {[]answer{server("a"), server("b"), server("c")}, found, "", false},
		"the others wait for it":  {[]answer{server("b"), server("a"), server("c")}, wait, "a is to found", false},
		"a majority founds none":  {[]answer{server("a"), server("b"), silent("c")}, wait, "no answer from c", false},
		"one remembers a cluster": {[]answer{server("a"), server("b"), server("c", "x")}, join, "", false},
		"a newcomer joins": {
			[]answer{server("d"), silent("a"), silent("b"), server("c", "x")}, join, "", false,
		},
		"a member starts alone": {[]answer{server("a", "x"), silent("b"), silent("c")}, resume, "", false},
		"one other secret": {
			[]answer{server("a"), server("b"), stranger("c")}, wait, "c has another secret", false,
		},
		"the odd secret out": {
			[]answer{server("a", "x"), stranger("b"), stranger("c")}, wait, "b has another secret", true,
		},
		"one other list": {
			[]answer{server("a"), server("b"), changed(server("c"), otherList)}, wait, "the lists disagree", false,
		},
		"two clusters": {
			[]answer{server("a"), server("b", "x"), server("c", "y")}, wait, "c is a member of another cluster", false,
		},
		"another cluster's folder": {
			[]answer{server("a", "y"), server("b", "x"), server("c", "x")}, wait, "member of another cluster", true,
		},
		"rebuilt twice over": {
			[]answer{server("a", "x", "y"), server("b", "x", "z"), server("c", "x", "z")},
			wait, "another cluster", true,
		},
		"an unknown entry": {
			[]answer{changed(server("a"), otherList), server("b", "x"), server("c", "x")}, wait, "but not d", true,
		},
		"another prefix": {
			[]answer{changed(server("a"), otherPrefix), server("b", "x"), server("c", "x")},
			wait, "--etcd-prefix", true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _, err := c.answers[0].chooseEntry(c.answers)
			_, isFinal := errors.AsType[refusal](err)
			saysIt := (err == nil) == (c.says == "") && strings.Contains(fmt.Sprint(err), c.says)
			if got != c.want || isFinal != c.isFinal || !saysIt {
				t.Errorf("got %v, %v, final %v", got, err, isFinal)
			}
		})
	}

	// A server that cannot show that the address is its own must not evict the member there.
	got, _, _ := server("a").chooseEntry([]answer{silent("a"), server("b", "x"), server("c", "x")})
	testkit.Equal(t, got, wait)
	_, f, _ := server("a", "x").chooseEntry([]answer{server("a", "x"), server("b", "x"), server("c", "x", "y")})
	testkit.Equal(t, f.latest.Lineage.name(), "y")
}

// viewOf takes a letter for each server. A member's ID is its letter.
func viewOf(voters, learners, others string) view {
	v := view{servers: map[string]cluster.Stored[enrolment]{}}
	for _, name := range voters + learners + others {
		v.servers[string(name)] = cluster.Stored[enrolment]{Revision: 1}
		if !strings.ContainsRune(others, name) {
			urls := []string{etcdchild.PeerURL(string(name))}
			isLearner := strings.ContainsRune(learners, name)
			v.members = append(v.members, &pb.Member{ID: uint64(name), PeerURLs: urls, IsLearner: isLearner})
		}
	}
	return v
}

func TestNextChange(t *testing.T) {
	empty, running := standing{address: "x"}, standing{address: "x", hasChild: true, memberID: 'x'}
	older := standing{address: "x", hasChild: true, memberID: 1}
	failing := standing{address: "x", hasChild: true, isFailing: true}
	removed := standing{address: "x", hasChild: true, memberID: 'x', isRemoved: true}
	for name, c := range map[string]struct {
		view view
		self standing
		want change
	}{
		"a voter stays":                    {viewOf("abx", "", ""), running, stay},
		"an empty folder evicts its self":  {viewOf("abx", "", ""), empty, evict},
		"and even a learner of its own":    {viewOf("ab", "x", ""), empty, evict},
		"so does an older folder":          {viewOf("abx", "", ""), older, evict},
		"and a member that cannot start":   {viewOf("abx", "", ""), failing, evict},
		"one that is starting is not":      {viewOf("abx", "", ""), standing{address: "x", hasChild: true}, await},
		"a vacancy is filled":              {viewOf("ab", "", "x"), empty, add},
		"by one learner at a time":         {viewOf("a", "b", "x"), empty, await},
		"which is promoted":                {viewOf("ab", "x", ""), running, promote},
		"unless it lost the race":          {viewOf("abc", "x", ""), running, evict},
		"a fourth only serves":             {viewOf("abc", "", "x"), empty, stay},
		"five all vote":                    {viewOf("abc", "", "dx"), empty, add},
		"a sixth only serves":              {viewOf("abcde", "", "x"), empty, stay},
		"the last of four resigns":         {viewOf("abcx", "", ""), running, resign},
		"and no other":                     {viewOf("abxz", "", ""), running, stay},
		"data goes once the member has":    {viewOf("abc", "", "x"), running, discard},
		"a removed server gives up a vote": {viewOf("abx", "", ""), removed, evict},
		"and takes no other":               {viewOf("ab", "", ""), standing{address: "x", isRemoved: true}, leave},
	} {
		if got := c.view.nextChange(c.self); got != c.want {
			t.Errorf("%s: got change %d; want %d", name, got, c.want)
		}
	}
}

func TestHistoryIsKeptWhileThereIsRoom(t *testing.T) {
	const mib = 1 << 20
	var h history
	start := time.Now()
	// The revision is the number of seconds since the start.
	due := func(second, inUse int64) int64 {
		now := start.Add(time.Duration(second) * time.Second)
		usage := etcd.Usage{InUse: inUse, Size: inUse, Quota: 2000 * mib}
		revision := h.due(now, second, usage)
		if revision != 0 {
			h.compacted(now, now.Add(time.Second), usage)
		}
		return revision
	}
	var compactions []int64
	for second := int64(1); second <= 400; second++ {
		if revision := due(second, 700*mib); revision != 0 {
			compactions = append(compactions, second, revision)
		}
	}
	testkit.Equal(t, fmt.Sprint(compactions), "[302 1 363 62]")
	testkit.Equal(t, due(401, 1100*mib), 0) // Writes are refused at 1,600, and halfway there is 1,150.
	testkit.Equal(t, due(402, 1200*mib), 401)
	testkit.Equal(t, due(404, 1700*mib), 0) // It rests.
	testkit.Equal(t, due(407, 1700*mib), 404)
}

func TestNeedsDefragmenting(t *testing.T) {
	for _, c := range []struct {
		size, inUse int64
		sinceLast   time.Duration
		want        bool
	}{
		{100, 1, 2 * tidyPeriod, false},
		{800, 100, 2 * tidyPeriod, true},
		{800, 100, time.Minute, false},
		{800, 500, 2 * tidyPeriod, false},
		{1500, 1000, time.Minute, true},
		{1500, 1450, time.Minute, false},
	} {
		usage := etcd.Usage{Size: c.size, InUse: c.inUse, Quota: 2000}
		if got := needsDefragmenting(usage, c.sinceLast); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOwnAddress(t *testing.T) {
	// These are for documentation, so no machine has them. A literal address is not looked up.
	own, err := OwnAddress(t.Context(), []string{"203.0.113.1:7379", "127.0.0.1:7380", "203.0.113.3:7379"})
	testkit.Must(t, err)
	testkit.Equal(t, own, "127.0.0.1:7380")
	_, err = OwnAddress(t.Context(), []string{"203.0.113.1:7379", "203.0.113.2:7379"})
	if !strings.Contains(fmt.Sprint(err), "none of") {
		t.Error(err)
	}
}
