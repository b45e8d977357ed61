package transact

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
)

// largestRelayed bounds the bytes of a request that shares a connection with other clients'.
const largestRelayed = 4 << 10

var errSeveralServers = errors.New("the filters live on different servers")

// A Server is another server, which has objects that this one lacks. Its values are comparable.
type Server interface {
	// Forward runs steps there, as a MULTI if isolated, and fills in their replies.
	Forward(call *command.Call, steps []command.Step, isolated bool) error
	// Relay sends the call's request there and holds its reply, if it can without waiting.
	Relay(call *command.Call) bool
}

// A Place is where an object is.
type Place struct {
	// Server is nil for this one.
	Server Server
	// Group names the objects that move along with it.
	Group uuid.UUID
}

// A Router knows where objects are, and can move them.
type Router interface {
	// Route remembers where commands had to go, which spares them a transaction here.
	// It returns nil if it knows no other Server for a key.
	Route(name []byte, isLookup bool) Server
	// Gather brings some objects to one server.
	Gather(ctx context.Context, places []Place) error
}

// route returns the server that a step should go to, or nil.
// A request that has been forwarded already gets nil, so that it cannot go round in circles.
func (r *Runner) route(call *command.Call, step command.Step) Server {
	flags := step.Command.Flags
	if r.Router == nil || !flags.Has(command.AtOwner) || call.IsPeer() {
		return nil
	}
	return r.Router.Route(step.Words[1], !flags.Has(command.Writes))
}

// Relay passes a brief command to its key's owner without leaving the event loop. It reports whether it has.
func (r *Runner) Relay(call *command.Call) bool {
	if r.Router == nil || !call.Command.Flags.Has(command.Brief) || call.NeedsReply {
		return false
	}
	if _, isShared := call.Client.(*sharingClient); isShared {
		return false
	}
	size := 0
	for _, word := range call.Words {
		size += command.BulkSize(len(word))
	}
	server := r.route(call, command.Step{Command: call.Command, Words: call.Words})
	return size <= largestRelayed && server != nil && server.Relay(call)
}

// elsewhere is the error of a Tx that must be run on another server.
type elsewhere struct{ server Server }

func (elsewhere) Error() string { return "the filter lives on another server" }

// IsLookup reports whether the Tx has one command, which only reads an object. A copy of that will then do.
func (tx *Tx) IsLookup() bool { return tx.isLookup }

// RunAt says that the whole Tx must run where an object is. It fails unless that is on this server.
func (tx *Tx) RunAt(place Place) error {
	if !slices.Contains(tx.places, place) {
		tx.places = append(tx.places, place)
	}
	if place.Server != nil {
		return elsewhere{place.Server}
	}
	return nil
}

func (tx *Tx) checkServers() error {
	if len(tx.places) == 0 {
		return nil
	}
	server := tx.places[0].Server
	switch hasSeveral := slices.ContainsFunc(tx.places, func(p Place) bool { return p.Server != server }); {
	case hasSeveral && tx.sharing == pipelined: // Its commands need not run together.
		return errSeveralServers
	case hasSeveral:
		return scattered{tx.runner.Router, slices.Clone(tx.places)}
	case server != nil:
		return elsewhere{server}
	}
	return nil
}

// scattered is the [Precondition] of a Tx whose objects are on several servers.
type scattered struct {
	router Router
	places []Place
}

func (scattered) Error() string { return errSeveralServers.Error() }

func (s scattered) Meet(ctx context.Context) error { return s.router.Gather(ctx, s.places) }

func forwardCommand(call *command.Call, server Server) error {
	steps := []command.Step{{Command: call.Command, Words: call.Words}}
	err := server.Forward(call, steps, false)
	call.Reply.Buffer = append(call.Reply.Buffer, steps[0].Reply...)
	return err
}
