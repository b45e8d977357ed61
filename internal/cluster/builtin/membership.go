package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

const (
	// unlistedDelay lets a server that is in the list fill a vacancy first.
	unlistedDelay = 3 * time.Second
	// learnerPatience is how long a learner may keep others out while its server does not answer.
	learnerPatience = 10 * time.Second
)

var errRemoved = errors.New("this server has been removed from the cluster; to join again, use a new --dir")

// A change is one step towards the right membership. Each server takes only those that concern its own address.
type change int

const (
	stay change = iota
	// await is for a change that must wait for this server's child, or for another server's learner.
	await
	add
	promote
	// evict removes the member at this address, and resign does so only if the other voters are all well.
	evict
	resign
	discard
	leave
)

// A standing is what a server knows of itself.
type standing struct {
	address   string
	isRemoved bool
	hasChild  bool
	// memberID is the child's, or 0 if that is not known yet.
	memberID  uint64
	isFailing bool
}

func (v view) nextChange(s standing) change {
	member, voters := v.memberAt(s.address), v.voters()
	switch {
	case member == nil && s.hasChild:
		return discard
	case member == nil && s.isRemoved:
		return leave
	case member == nil && v.vacancies() <= 0:
		return stay
	case member == nil && v.learner() != nil:
		return await
	case member == nil:
		return add
	case s.isRemoved || !s.hasChild || s.isFailing:
		return evict
	case s.memberID == 0:
		return await
	case s.memberID != member.ID || member.IsLearner && v.vacancies() <= 0:
		return evict
	case member.IsLearner:
		return promote
	case v.vacancies() < 0 && s.address == voters[len(voters)-1]:
		return resign
	}
	return stay
}

func (k *keeper) standing(v view) standing {
	server := v.servers[k.Address].Value
	s := standing{address: k.Address, isRemoved: server.IsRemoved && server.Folder == k.FolderID}
	if child := k.child.Load(); child != nil {
		s.hasChild, s.memberID, s.isFailing = true, child.MemberID(), child.Failure() != nil
	}
	return s
}

func (k *keeper) apply(ctx context.Context, v view, c change) error {
	ctx, cancel := context.WithTimeout(ctx, etcd.Timeout)
	defer cancel()
	if c != add {
		k.vacantSince = time.Now()
	}
	member := v.memberAt(k.Address)
	switch c {
	case stay:
	case await:
		return k.dropDeadLearner(ctx, v)
	case add:
		return k.addLearner(ctx, v)
	case promote:
		if _, err := v.conn.Cluster.MemberPromote(ctx, &pb.MemberPromoteRequest{ID: member.ID}); err != nil {
			return fmt.Errorf("this server's copy of etcd is catching up: %w", err)
		}
		k.Logger.Info("this server now votes")
	case evict:
		k.Logger.Info("removing the member of etcd that had this server's address",
			"member", fmt.Sprintf("%x", member.ID))
		return v.removeMember(ctx, member)
	case resign:
		if slices.ContainsFunc(k.survey(ctx, v.voters()), func(a answer) bool { return !a.Serves }) {
			return nil
		}
		k.Logger.Info("the cluster has a voter too many, so this server will only serve")
		v.passLead(ctx, k.roster, k.Address)
		return v.removeMember(ctx, member)
	case discard:
		return k.discardMember()
	case leave:
		return refusal{errRemoved}
	}
	return nil
}

func (k *keeper) addLearner(ctx context.Context, v view) error {
	if !slices.Contains(k.List, k.Address) && time.Since(k.vacantSince) < unlistedDelay {
		return nil
	}
	if err := k.discardMember(); err != nil { // A start that was cut short may have left files.
		return err
	}
	request := &pb.MemberAddRequest{PeerURLs: []string{etcdchild.PeerURL(k.Address)}, IsLearner: true}
	added, err := v.conn.Cluster.MemberAdd(ctx, request)
	if err != nil {
		return fmt.Errorf("asking to be a member of etcd: %w", err)
	}
	var addresses []string
	for _, member := range added.Members {
		addresses = append(addresses, addressOf(member))
	}
	k.startChild(k.current().Lineage.name(), etcdchild.Bootstrap{Joins: addresses})
	return nil
}

// dropDeadLearner makes room for this server's. A learner has no vote, so nothing is risked.
func (k *keeper) dropDeadLearner(ctx context.Context, v view) error {
	learner := v.learner()
	switch {
	case learner == nil || addressOf(learner) == k.Address:
	case learner.ID != k.learnerID:
		k.learnerID, k.learnerSince = learner.ID, time.Now()
	case time.Since(k.learnerSince) > learnerPatience:
		k.learnerSince = time.Now()
		if !k.survey(ctx, []string{addressOf(learner)})[0].HasMember {
			return v.removeMember(ctx, learner)
		}
	}
	return nil
}
