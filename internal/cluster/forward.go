package cluster

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

func errHomeDown(home keyspace.Home) error {
	return command.TryAgain.Errorf("the filter's home, the server with the data folder %v, is down; "+
		"if that folder is lost, DEL the filter and fill it again", home)
}

// lookUp returns nil if a home is down, and a compare that holds until that changes.
func (m *Member) lookUp(ctx context.Context, home keyspace.Home) (*peer, store.Compare, error) {
	contact, revision, err := store.GetJSON[Contact](ctx, m.Store(), homeKey(home))
	fence := store.Compare{Key: homeKey(home), Revision: revision}
	if err != nil || revision == 0 {
		return nil, fence, err
	}
	return m.peers.meet(home, contact, m.Certificate), fence, nil
}

// Recall implements [keyspace.Cluster].
func (m *Member) Recall(ctx context.Context, home keyspace.Home, recalls []keyspace.Recall) (store.Compare, error) {
	p, fence, err := m.lookUp(ctx, home)
	switch {
	case err != nil:
		return fence, err
	case p == nil && slices.ContainsFunc(recalls, func(r keyspace.Recall) bool { return r.NewName != r.Name }):
		return fence, errHomeDown(home) // It would not know where to look.
	case p == nil:
		return fence, nil
	}
	ctx, cancel := context.WithTimeout(ctx, etcdstore.Timeout)
	defer cancel()
	pipeline := p.resp2.Pipeline()
	for _, r := range recalls {
		pipeline.Do(ctx, "PEER.RECALL", r.Value, r.Revision, r.Name, r.NewName)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return fence, p.failure(command.TryAgain, err)
	}
	return fence, nil
}

// Forward implements [keyspace.Cluster].
func (m *Member) Forward(call *command.Call, home keyspace.Home, steps []command.Step, isolated bool) error {
	ctx, err := call.Block()
	p := m.peers.find(home)
	if err == nil && (p == nil || p.failed.Load()) {
		if p, _, err = m.lookUp(ctx, home); err == nil && p == nil {
			err = errHomeDown(home)
		}
	}
	if err != nil {
		return err
	}
	m.forwarded.Add(uint64(len(steps)))
	replies, err := p.send(ctx, steps, isolated, call.Reply.RESP3)
	if err != nil {
		return err
	}
	size := 0
	for i, reply := range replies {
		steps[i].Reply, steps[i].Err, size = reply, nil, size+len(reply)
	}
	return call.Reserve(size)
}

// send returns the steps' replies, as they were encoded.
func (p *peer) send(ctx context.Context, steps []command.Step, isolated, resp3 bool) (replies [][]byte, err error) {
	var requests []redis.Cmder
	writes := false
	for _, step := range steps {
		words := make([]any, len(step.Words))
		for i, word := range step.Words {
			words[i] = word
		}
		requests, writes = append(requests, redis.NewRawCmd(ctx, words...)), writes || step.Command.Flags.Has(command.Writes)
	}
	if isolated {
		requests = slices.Concat([]redis.Cmder{redis.NewRawCmd(ctx, "MULTI")}, requests, []redis.Cmder{redis.NewRawCmd(ctx, "EXEC")})
	}
	client := p.resp2
	if resp3 {
		client = p.resp3
	}
	pipeline := client.Pipeline()
	if err = pipeline.BatchProcess(ctx, requests...); err == nil {
		_, err = pipeline.Exec(ctx)
	}
	if err != nil && writes && !wasNotSent(err) {
		return nil, p.failure(command.Uncertain, err)
	}
	if err != nil {
		return nil, p.failure(command.TryAgain, err)
	}
	if isolated {
		return command.SplitArray(requests[len(requests)-1].(*redis.RawCmd).Val(), len(steps))
	}
	for _, request := range requests {
		replies = append(replies, request.(*redis.RawCmd).Val())
	}
	return replies, nil
}

// wasNotSent knows the errors of making a connection. A reply that is an error is passed on, and never comes here.
func wasNotSent(err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	_, isRefusal := errors.AsType[redis.Error](err)
	return isNetwork && network.Op == "dial" || isRefusal || errors.Is(err, redis.ErrPoolTimeout)
}

func (p *peer) failure(code command.Code, cause error) error {
	p.failed.Store(true)
	if redis.HasErrorPrefix(cause, "WRONGPASS") {
		cause = errors.New("another server has that address; check the home's --advertise")
	}
	return code.Errorf("the filter's home does not answer at %s: %v", p.Address, cause)
}
