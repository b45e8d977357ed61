package transact

import "github.com/nextid-project/nextid/internal/command"

var (
	errSeveralServers = command.Code("CROSSHOME").Errorf("the filters live on different servers; " +
		"make them through one server, or use a pipeline in place of a transaction")
	errWatchElsewhere = command.Code("CROSSHOME").Errorf("WATCH cannot guard a transaction on another server's filter")
)

// A Server is another one, which has objects that this one lacks. Its values are comparable.
type Server interface {
	// Forward runs steps there, as a MULTI if isolated, and fills in their replies.
	Forward(call *command.Call, steps []command.Step, isolated bool) error
}

// A Router remembers where commands had to go, which spares them a transaction here.
type Router interface {
	// Route returns nil if it knows no other Server for a key.
	Route(name []byte) Server
}

// route gives none to a request that has been forwarded already, so that it cannot go round in circles.
func (r *Runner) route(call *command.Call, step command.Step) Server {
	if r.Router == nil || !step.Command.Flags.Has(command.AtOwner) || call.IsPeer() {
		return nil
	}
	return r.Router.Route(step.Command.Keys(step.Words)[0])
}

// elsewhere is the error of a Tx that must be run on another server.
type elsewhere struct{ server Server }

func (elsewhere) Error() string { return "the filter lives on another server" }

// servers are those on which a Tx has objects.
type servers struct {
	last               Server
	hasAny, hasSeveral bool
}

// RunAt says that the whole Tx must run on a server, or with nil on this one. It fails unless that is this one.
func (tx *Tx) RunAt(server Server) error {
	all := &tx.servers
	all.last, all.hasAny, all.hasSeveral = server, true, all.hasSeveral || all.hasAny && all.last != server
	if server != nil {
		return elsewhere{server}
	}
	return nil
}

func (all servers) check() error {
	switch {
	case all.hasSeveral:
		return errSeveralServers
	case all.last != nil:
		return elsewhere{all.last}
	}
	return nil
}

func forwardCommand(call *command.Call, server Server) error {
	steps := []command.Step{{Command: call.Command, Words: call.Words}}
	err := server.Forward(call, steps, false)
	call.Reply.Buffer = append(call.Reply.Buffer, steps[0].Reply...)
	return err
}
