package member

import (
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

type generations = cluster.Generations

// wantError takes "" for none.
func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v; want %q", name, err, want)
	}
}

func TestCheckpointJudgesEtcd(t *testing.T) {
	for name, test := range map[string]struct {
		known, inEtcd          generations
		revision, etcdRevision int64
		want                   string
	}{
		"a new folder accuses nobody":       {nil, nil, 0, 0, ""},
		"the ceiling is as acknowledged":    {generations{10}, generations{10}, 7, 7, ""},
		"the ceiling has moved on":          {generations{10}, generations{10}, 7, 8, ""},
		"the ceiling has gone back":         {generations{10}, generations{10}, 7, 6, "was at revision 7, and is at 6"},
		"catching up again excuses nothing": {generations{10}, generations{10}, neverReached, 99, "had gone back"},
		"a repair ends the accusation":      {generations{10}, generations{10, 20}, neverReached, 0, ""},
		"a repair is forgotten":             {generations{10, 20}, generations{10}, 7, 99, "before its last repair"},
		"etcd is empty":                     {generations{10}, nil, 7, 0, "wipe"},
		"a new server has founded it again": {generations{10}, generations{30}, 7, 99, "wipe"},
		"it was wiped, and then repaired":   {generations{10}, generations{30, 40}, 7, 0, ""},
	} {
		local := Checkpoint{Generations: test.known, Revision: test.revision}
		wantError(t, name, local.judge(cluster.Config{Generations: test.inEtcd}, test.etcdRevision), test.want)
	}
}

func TestCheckpointKnowsAnotherCluster(t *testing.T) {
	lastUse := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	foundedAt := func(d time.Duration) generations {
		return generations{cluster.Generation(lastUse.Add(d).UnixMicro())}
	}
	local := Checkpoint{Prefix: "/ours/", Generations: foundedAt(-24 * time.Hour), Clock: lastUse}
	for name, test := range map[string]struct {
		prefix string
		inEtcd generations
		want   string
	}{
		"its own":                         {"/ours/", local.Generations, ""},
		"another prefix":                  {"/theirs/", local.Generations, "--etcd-prefix /ours/"},
		"an empty etcd may be its own":    {"/ours/", nil, ""},
		"a later one may have replaced":   {"/ours/", foundedAt(time.Hour), ""},
		"the founder's clock may be slow": {"/ours/", foundedAt(-foundingTolerance), ""},
		"an older one is another":         {"/ours/", foundedAt(-foundingTolerance - time.Second), "another cluster"},
	} {
		wantError(t, name, local.CheckCluster(test.prefix, cluster.Config{Generations: test.inEtcd}), test.want)
	}
	testkit.Must(t, Checkpoint{}.CheckCluster("/any/", cluster.Config{Generations: local.Generations}))
}

func TestCheckpointBindsTheFolder(t *testing.T) {
	folder := enginetest.Local(t, nil)
	local, exists, err := LoadCheckpoint(t.Context(), folder)
	if err != nil || exists || local.Node != nodeid.None {
		t.Fatalf("a new folder has %+v, %v, %v", local, exists, err)
	}
	testkit.Must(t, RefuseFolder(t.Context(), folder))

	local = Checkpoint{Prefix: "/p/", Generations: generations{5}, Node: 3, Revision: 7, Saves: 2}
	testkit.Must(t, local.Save(t.Context(), folder))
	wantError(t, "alone", RefuseFolder(t.Context(), folder), "belongs to a cluster")
	stored, err := engine.Get(t.Context(), folder, "cluster/witness")
	testkit.Must(t, err)
	testkit.Equal(t, string(stored.Value),
		`{"prefix":"/p/","eras":[5],"node_id":3,"ceiling":"0001-01-01T00:00:00Z",`+
			`"revision":7,"clock":"0001-01-01T00:00:00Z","saves":2}`)
}
