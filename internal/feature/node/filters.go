package node

import (
	"context"
	"math"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
)

// Filters is this server's part in keeping a cluster's filters, as the other servers see it.
type Filters interface {
	// Invalidate says that a filter's record is about to change. The group is uuid.Nil for the folder's own.
	Invalidate(ctx context.Context, group uuid.UUID, epoch uint64, value []byte, revision int64, names ...string) error
	// Receive applies an owner's changes to this server's copy of a group.
	Receive(ctx context.Context, group uuid.UUID, header, entries []byte) (receipt []byte, err error)
	// HandOver makes another server the owner of a group.
	HandOver(ctx context.Context, group, to uuid.UUID) error
	// Refresh says that groups have changed owners.
	Refresh(ctx context.Context) error
	// Export gives the next part of a group, for a backup.
	Export(ctx context.Context, token string, group uuid.UUID) (records []byte, err error)
}

var (
	filterArg   = &command.Arg{Name: "filter"}
	revisionArg = &command.Arg{Name: "revision", Kind: command.Integer}
	nameArg     = &command.Arg{Name: "name"}
	newNameArg  = &command.Arg{Name: "new-name"}
	inGroupArg  = &command.Arg{Name: "group", Token: "GROUP"}
	epochArg    = &command.Arg{Name: "epoch", Token: "EPOCH", Kind: command.Integer, Max: math.MaxInt64}

	groupArg   = &command.Arg{Name: "group"}
	headerArg  = &command.Arg{Name: "header"}
	entriesArg = &command.Arg{Name: "entries"}
	tokenArg   = &command.Arg{Name: "token"}
	folderArg  = &command.Arg{Name: "folder"}
)

// FiltersFamily describes the commands about filters that pass between servers. filters is nil on a server that has
// no peers.
func FiltersFamily(filters Filters) command.Family {
	p := filterPeers{filters}
	specs := []command.Spec{{
		Name:    "PEER.RECALL",
		Summary: "Tells a filter's owner that its key is about to change.",
		Args:    []*command.Arg{filterArg, revisionArg, nameArg, newNameArg, inGroupArg, epochArg},
		Run:     blocking(p.invalidate),
	}, {
		Name:    "PEER.COPY",
		Summary: "Carries changes from the owner of some filters to a server that has a copy.",
		Args:    []*command.Arg{groupArg, headerArg, entriesArg},
		Run:     blocking(p.receive),
	}, {
		Name:    "PEER.HANDOVER",
		Summary: "Asks the owner of some filters to give them to another server.",
		Args:    []*command.Arg{groupArg, folderArg},
		Run:     blocking(p.handOver),
	}, {
		Name:    "PEER.REFRESH",
		Summary: "Tells a server that filters have changed owners.",
		Run:     blocking(p.refresh),
	}, {
		Name:    "PEER.BACKUP",
		Summary: "Gives the next part of some filters, for a backup that another server is taking.",
		Args:    []*command.Arg{tokenArg, groupArg},
		Run:     blocking(p.export),
	}}
	for i := range specs {
		specs[i].Flags, specs[i].Access = command.NoMulti, command.ForPeers()
	}
	return command.Family{
		Group: "cluster",
		Title: "Filters between servers",
		Intro: "Only the servers of a cluster may send these.",
		// They do their work off the loop. On a data loop they would wait behind replies that are waiting for them.
		Light: true,
		Specs: specs,
	}
}

type filterPeers struct{ Filters }

// blocking runs a handler off the event loop, and answers OK if it writes no reply.
func blocking(run func(context.Context, *command.Call) error) func(*command.Call) error {
	return func(call *command.Call) error {
		ctx, err := call.Block()
		if err != nil {
			return err
		}
		start := call.Reply.Len()
		err = run(ctx, call)
		if call.Reply.Len() == start {
			call.Reply.OK()
		}
		return err
	}
}

func (p filterPeers) invalidate(ctx context.Context, call *command.Call) (err error) {
	group := uuid.Nil
	if call.Has(inGroupArg) {
		if group, err = uuid.ParseBytes(call.Bytes(inGroupArg)); err != nil {
			return err
		}
	}
	epoch, names := uint64(call.Int(epochArg)), []string{call.Text(nameArg), call.Text(newNameArg)}
	return p.Invalidate(ctx, group, epoch, call.Bytes(filterArg), call.Int(revisionArg), names...)
}

func (p filterPeers) receive(ctx context.Context, call *command.Call) error {
	group, err := uuid.ParseBytes(call.Bytes(groupArg))
	if err != nil {
		return err
	}
	receipt, err := p.Receive(ctx, group, call.Bytes(headerArg), call.Bytes(entriesArg))
	call.Reply.Bytes(receipt)
	return err
}

func (p filterPeers) handOver(ctx context.Context, call *command.Call) error {
	group, err := uuid.ParseBytes(call.Bytes(groupArg))
	if err != nil {
		return err
	}
	to, err := uuid.ParseBytes(call.Bytes(folderArg))
	if err != nil {
		return err
	}
	return p.HandOver(ctx, group, to)
}

func (p filterPeers) refresh(ctx context.Context, _ *command.Call) error { return p.Refresh(ctx) }

func (p filterPeers) export(ctx context.Context, call *command.Call) error {
	group, err := uuid.ParseBytes(call.Bytes(groupArg))
	if err != nil {
		return err
	}
	records, err := p.Export(ctx, call.Text(tokenArg), group)
	call.Reply.Bytes(records)
	return err
}
