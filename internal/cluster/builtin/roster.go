package builtin

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

const (
	// rosterPrefix is apart from the cluster's own prefix, so that neither a backup nor a move takes it along.
	rosterPrefix = ".roster/"
	// serversPrefix and an address are the key of an enrolment.
	serversPrefix = "servers/"

	fewestVoters, mostVoters = 3, 5
)

// An enrolment is a server's record. It stays while the server is down.
type enrolment struct {
	Folder uuid.UUID `json:"folder"`
	// IsRemoved shuts that folder out. A server with another folder may take the address.
	IsRemoved bool `json:"removed,omitempty"`
}

// A view is who is in the cluster, as a majority has it.
type view struct {
	members []*pb.Member
	servers map[string]cluster.Stored[enrolment]
	// conn is the connection that answered.
	conn *etcd.Conn
}

func readView(ctx context.Context, roster *etcd.Client) (v view, err error) {
	err = roster.Retry(ctx, func(ctx context.Context, conn *etcd.Conn) error {
		listed, err := conn.Cluster.MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
		if err != nil {
			return clientv3.ContextError(ctx, err)
		}
		r, err := cluster.ReplyOf(conn.Txn(ctx).Then(cluster.GetAll(serversPrefix)).Commit())
		if err != nil {
			return err
		}
		v = view{listed.Members, cluster.All[enrolment](r, 0, serversPrefix), conn}
		return r.Err
	})
	return v, err
}

// enrol writes a server's record, unless that has changed since the view was read.
func (v view) enrol(ctx context.Context, roster *etcd.Client, address string, e enrolment) error {
	key := serversPrefix + address
	response, err := roster.Write(ctx, []clientv3.Cmp{etcd.AtRevision(key, v.servers[address].Revision)},
		[]clientv3.Op{cluster.Put(key, e, clientv3.NoLease)})
	if err == nil && !response.Succeeded {
		return etcd.ErrConflict
	}
	return err
}

func (v view) removeMember(ctx context.Context, member *pb.Member) error {
	ctx, cancel := context.WithTimeout(ctx, etcd.Timeout)
	defer cancel()
	_, err := v.conn.Cluster.MemberRemove(ctx, &pb.MemberRemoveRequest{ID: member.ID})
	return err
}

// passLead has the member at an address give up the lead, if it has it. A leader that is removed would drop the
// writes that are on their way, and leave the others to wait for an election.
func (v view) passLead(ctx context.Context, roster *etcd.Client, address string) {
	statuses := statusesOf(ctx, roster, v.voters())
	if own := statuses[address]; own == nil || own.Leader != own.Header.MemberId {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, etcd.Timeout)
	defer cancel()
	for other, status := range statuses {
		if other != address {
			_ = roster.Ask(ctx, address, moveLeadTo(status)) // If it fails, there is an election.
			return
		}
	}
}

func moveLeadTo(successor *pb.StatusResponse) func(context.Context, *etcd.Conn) error {
	return func(ctx context.Context, conn *etcd.Conn) error {
		_, err := conn.Maintenance.MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: successor.Header.MemberId})
		return err
	}
}

func addressOf(member *pb.Member) string {
	return strings.TrimPrefix(member.PeerURLs[0], etcdchild.PeerURL(""))
}

// memberAt is nil if the server only serves.
func (v view) memberAt(address string) *pb.Member {
	return v.find(func(member *pb.Member) bool { return addressOf(member) == address })
}

// learner is the member that is catching up, or nil. etcd allows one at a time.
func (v view) learner() *pb.Member { return v.find((*pb.Member).GetIsLearner) }

func (v view) find(matches func(*pb.Member) bool) *pb.Member {
	if at := slices.IndexFunc(v.members, matches); at >= 0 {
		return v.members[at]
	}
	return nil
}

// voters are sorted.
func (v view) voters() (addresses []string) {
	for _, member := range v.members {
		if !member.IsLearner {
			addresses = append(addresses, addressOf(member))
		}
	}
	return union(addresses)
}

// enrolled are the servers that have not been removed, sorted.
func (v view) enrolled() (addresses []string) {
	for address, server := range v.servers {
		if !server.Value.IsRemoved {
			addresses = append(addresses, address)
		}
	}
	return union(addresses)
}

// vacancies are how many more should vote, and are negative if there are too many. A fourth voter would add no safety.
func (v view) vacancies() int {
	if len(v.enrolled()) >= mostVoters {
		return mostVoters - len(v.voters())
	}
	return fewestVoters - len(v.voters())
}
