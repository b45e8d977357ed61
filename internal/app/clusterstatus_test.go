package app

import (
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
		[]filterowner.Placement{{Owner: dead, InSync: []uuid.UUID{dead, up}}, {Owner: dead, InSync: []uuid.UUID{dead}}},
		[]builtin.Server{{Folder: dead}, {Folder: up, Version: "2.0.0"}})
	testkit.Equal(t, [2]int{status.uncopied, status.unreachable}, [2]int{1, 1})
}
