package peer

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// Unreachable is the cause of an error from a server that is down or does not answer.
type Unreachable struct {
	Problem string
	// advice, which may be empty, is good only if no other server can take that one's place.
	advice string
}

func (u Unreachable) Error() string {
	if u.advice == "" {
		return u.Problem
	}
	return u.Problem + "; " + u.advice
}

// ErrDown is for a filter whose owner has no lease.
func ErrDown(folder uuid.UUID) error {
	return command.TryAgain.Errorf("%w", Unreachable{
		Problem: fmt.Sprintf("the filter's owner, the server with the data folder %v, is down", folder),
		advice:  "if it has no copy in sync and that folder is lost, DEL the filter and fill it again",
	})
}

// Tell sends a folder's server some requests in one pipeline, and fails unless all succeed. It returns the
// revision that the contact record had before they were sent. If the folder is down, it sends nothing and returns 0.
func (p *Pool) Tell(ctx context.Context, folder uuid.UUID, requests [][]string) (revision int64, err error) {
	to, revision, err := p.lookUp(ctx, folder)
	if to == nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, etcd.Timeout)
	defer cancel()
	pipeline := to.resp2.Pipeline()
	for _, words := range requests {
		pipeline.Do(ctx, arguments(words)...)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return revision, to.failure(command.TryAgain, err)
	}
	return revision, nil
}

// Forward runs steps on a folder's server, and gives each its reply. If they are isolated, they are
// one transaction there.
func (p *Pool) Forward(call *command.Call, folder uuid.UUID, steps []command.Step, isolated bool) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	to := p.find(folder)
	if to == nil || to.failed.Load() {
		to, _, err = p.lookUp(ctx, folder)
	}
	switch {
	case err != nil:
		return err
	case to == nil:
		return ErrDown(folder)
	}
	p.forwarded.Add(uint64(len(steps)))
	replies, err := to.send(ctx, steps, openingOf(call.User(), steps, isolated), call.Reply.RESP3)
	if err != nil {
		return err
	}
	to.failed.CompareAndSwap(true, false)
	size := 0
	for i, reply := range replies {
		steps[i].Reply, steps[i].Err, size = reply, nil, size+len(reply)
	}
	return call.Reserve(size)
}

// openingOf gives the requests that make steps a transaction, if they must be one. That is also how they carry
// their user's permissions: a server too old to know of those refuses the transaction, and runs none of it.
func openingOf(user *command.User, steps []command.Step, isolated bool) [][]string {
	switch {
	case user.MustAccompany(steps):
		return [][]string{{"MULTI"}, {command.ActAs, user.Name, user.Rules}}
	case isolated:
		return [][]string{{"MULTI"}}
	}
	return nil
}

// arguments are words as go-redis takes them.
func arguments[Word string | []byte](words []Word) []any {
	converted := make([]any, len(words))
	for i, word := range words {
		converted[i] = word
	}
	return converted
}

// send returns the steps' replies, as they were encoded.
func (p *peer) send(ctx context.Context, steps []command.Step, opening [][]string, resp3 bool) ([][]byte, error) {
	var requests []redis.Cmder
	for _, words := range opening {
		requests = append(requests, redis.NewRawCmd(ctx, arguments(words)...))
	}
	writes, isolated := false, opening != nil
	for _, step := range steps {
		requests = append(requests, redis.NewRawCmd(ctx, arguments(step.Words)...))
		writes = writes || step.Command.Flags.Has(command.Writes)
	}
	if isolated {
		requests = append(requests, redis.NewRawCmd(ctx, "EXEC"))
	}
	client := p.resp2
	if resp3 {
		client = p.resp3
	}
	pipeline := client.Pipeline()
	err := pipeline.BatchProcess(ctx, requests...)
	if err == nil {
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
	var replies [][]byte
	for _, request := range requests {
		replies = append(replies, request.(*redis.RawCmd).Val())
	}
	return replies, nil
}

// wasNotSent reports whether an error came from making the connection. A refusal is then of the login, since an error
// reply to a step is passed on as it is, and never comes here.
func wasNotSent(err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	_, isRefusal := errors.AsType[redis.Error](err)
	return isNetwork && network.Op == "dial" || isRefusal || errors.Is(err, redis.ErrPoolTimeout)
}

func (p *peer) failure(code command.Code, cause error) error {
	p.failed.Store(true)
	advice := ""
	if redis.HasErrorPrefix(cause, string(command.WrongPassword)) {
		cause, advice = errors.New("another server has that address"), "check the owner's --advertise"
	}
	problem := fmt.Sprintf("the filter's owner does not answer at %s: %v", p.Address, cause)
	return code.Errorf("%w", Unreachable{problem, advice})
}
