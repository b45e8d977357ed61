package app

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestServerThatHasJustDiedIsNotCountedAsRunning(t *testing.T) {
	dead, up := uuid.New(), uuid.New()
	status := clusterStatus{running: map[uuid.UUID]member.Node{dead: {}, up: {}}}
	status.count(
		[]filterowner.Placement{
			{Name: "copied", Owner: dead, InSync: []uuid.UUID{dead, up}},
			{Name: "lost", Owner: dead, InSync: []uuid.UUID{dead}},
		},
		[]builtin.Server{{Folder: dead}, {Folder: up, Version: "2.0.0"}})
	var out strings.Builder
	status.describeFilters(&out)
	testkit.Equal(t, out.String(), `
Filters: 2 in all, 1 on only one running server, and 1 on none.
These answer TRYAGAIN until a server that has them is back, or you DEL them:
  "lost"
`)
}
