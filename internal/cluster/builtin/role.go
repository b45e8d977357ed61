package builtin

import (
	"context"

	"github.com/google/uuid"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// A Role is a server's part in etcd.
type Role string

// The roles.
const (
	Leader   Role = "leader"
	Voter    Role = "voter"
	Learner  Role = "learner"
	NonVoter Role = "non-voter"
)

// Roles gives each server's, by its data folder. It asks only one member, so one that is down does not hold it up.
func (n *Node) Roles(ctx context.Context) (map[uuid.UUID]Role, error) {
	v, err := readView(ctx, n.roster)
	if err != nil {
		return nil, err
	}
	status, err := v.conn.Maintenance.Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return nil, err
	}
	roles := map[uuid.UUID]Role{}
	for _, address := range v.enrolled() {
		roles[v.servers[address].Value.Folder] = roleOf(v.memberAt(address), status.Leader)
	}
	return roles, nil
}

func roleOf(member *pb.Member, leader uint64) Role {
	switch {
	case member == nil:
		return NonVoter
	case member.IsLearner:
		return Learner
	case member.ID == leader:
		return Leader
	}
	return Voter
}
