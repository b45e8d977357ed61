package filterowner

import (
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// fallBack is for steps that have failed because their owner cannot be reached. It sends lookups to the copies.
//
// A copy treats them as it does its own clients': it answers if it may, and otherwise tries the owner. A request from
// another server is never sent to a copy, so none goes round in circles.
func (s server) fallBack(call *command.Call, steps []command.Step, isolated bool, failure error) error {
	groups, err := s.self.groupsOf(call, steps)
	if err != nil {
		return failure
	}
	if isolated || call.IsPeer() || slices.ContainsFunc(steps, needsOwner) {
		return s.explain(failure, groups...)
	}
	for first, end := 0, 1; first < len(steps); first, end = end, end+1 {
		for end < len(steps) && groups[end] == groups[first] {
			end++
		}
		switch {
		case s.askCopies(call, steps[first:end], groups[first]):
		case len(steps) == 1:
			return s.explain(failure, groups[first])
		default:
			command.FailAll(steps[first:end], s.explain(failure, groups[first]))
		}
	}
	return nil
}

func needsOwner(step command.Step) bool {
	return !step.Command.Flags.Has(command.AtOwner) || step.Command.Flags.Has(command.Writes)
}

// groupsOf reads the group of each step's filter, which is [uuid.Nil] if it has none.
func (o *Owner) groupsOf(call *command.Call, steps []command.Step) ([]uuid.UUID, error) {
	ctx, err := call.Block()
	if err != nil {
		return nil, err
	}
	groups := make([]uuid.UUID, len(steps))
	err = o.Engine.View(ctx, func(tx *engine.Tx) error {
		clear(groups)
		for i, step := range steps {
			for _, name := range step.Command.Keys(step.Words) {
				record, err := keyspace.Decode(tx.Get(keyspace.KeyOf(string(name))))
				tx.Fail(err)
				if record.Kind == keyspace.Filter {
					groups[i] = groupOf(record)
				}
			}
		}
		return nil
	})
	return groups, err
}

// askCopies reports whether one of a group's copies has given the lookups their replies.
func (s server) askCopies(call *command.Call, lookups []command.Step, id uuid.UUID) bool {
	for _, folder := range s.successors(id) {
		if folder != s.self.Folder && s.self.Peers.Forward(call, folder, lookups, false) == nil {
			return true
		}
	}
	return false
}

// successors are the servers besides s that are up, and in sync for a group.
func (s server) successors(id uuid.UUID) (folders []uuid.UUID) {
	v := s.self.view.Load()
	for _, h := range v.group(id).InSync {
		if h.Folder != s.folder && v.isUp(h.Folder) {
			folders = append(folders, h.Folder)
		}
	}
	return folders
}

// explain replaces the advice in the error of an owner that cannot be reached, if any of the groups will outlive it.
func (s server) explain(err error, groups ...uuid.UUID) error {
	cause, isUnreachable := errors.AsType[peer.Unreachable](err)
	hasCopy := func(id uuid.UUID) bool { return len(s.successors(id)) > 0 }
	if !isUnreachable || !slices.ContainsFunc(groups, hasCopy) {
		return err
	}
	return command.CodeOf(err).Errorf("%s; a copy in sync is about to take over, unless the owner comes back first",
		cause.Problem)
}
