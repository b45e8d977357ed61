package nodeid

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/testkit"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// tableOf takes the node IDs that are held, and how many seconds ahead the ceilings of the first ones are.
func tableOf(held, ahead []int) nodeTable {
	table := nodeTable{map[string]cluster.Stored[owner]{}, map[string]cluster.Stored[Ceiling]{}}
	for _, node := range held {
		table.owners[strconv.Itoa(node)] = cluster.Stored[owner]{Value: owner{Address: "there:6379"}}
	}
	for node, seconds := range ahead {
		ceiling := Ceiling{Time: now.Add(time.Duration(seconds) * time.Second)}
		table.ceilings[strconv.Itoa(node)] = cluster.Stored[Ceiling]{Value: ceiling}
	}
	return table
}

func fourNodes(t *testing.T) Options {
	layout, err := generator.ParseLayout("time:41,node:2,seq:12")
	testkit.Must(t, err)
	return Options{Generator: generator.Config{Layout: layout, WallClock: func() time.Time { return now }}}
}

func TestChoiceOfNodeID(t *testing.T) {
	for name, test := range map[string]struct {
		held, ahead []int
		last, want  int64
	}{
		"the lowest that is free":                {[]int{0, 2}, nil, None, 1},
		"the last one, however far ahead":        {nil, []int{0, 0, 60}, 2, 2},
		"another, if the last one is held":       {[]int{2}, nil, 2, 0},
		"one whose ceiling has passed":           {nil, []int{3, 0, -9}, None, 1},
		"one that has never been used":           {nil, []int{3, 1}, None, 2},
		"the free one whose ceiling ends sooner": {[]int{1}, []int{4, 1, 2, 3}, None, 2},
	} {
		got, err := tableOf(test.held, test.ahead).choose(fourNodes(t), test.last)
		if err != nil || got != test.want {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, test.want)
		}
	}
}

func TestStartWaitsWhenAllNodeIDsAreHeld(t *testing.T) {
	_, err := tableOf([]int{0, 1, 2, 3}, nil).choose(fourNodes(t), 1)
	testkit.Is(t, err, cluster.ErrNotYet)
}

func TestFixedNodeIDIsTakenOrRefused(t *testing.T) {
	options := fourNodes(t)
	options.IsFixed, options.Generator.Node = true, 3
	got, err := tableOf([]int{0}, nil).choose(options, 1)
	testkit.Must(t, err)
	testkit.Equal(t, got, 3)

	_, err = tableOf([]int{3}, nil).choose(options, 1)
	if err == nil || !strings.Contains(err.Error(), "held by the server at there:6379") {
		t.Errorf("got %v", err)
	}
}
