package keyspace

import (
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// routeLife is how long commands go to a filter's home without a look at the
// store. A stale route does no harm, since any server can run any command.
const routeLife = 2 * time.Second

var (
	errSeveralHomes = command.Code("CROSSHOME").Errorf("the filters live on different servers; " +
		"make them through one server, or use a pipeline in place of a transaction")
	errLost = command.Errorf("the key names a filter that its home's data folder lacks, as after a restore; DEL it and fill it again")
)

// elsewhere is the error of a Tx that must be run on another server.
type elsewhere struct{ home Home }

func (elsewhere) Error() string { return "the filter lives on another server" }

func (k *Keyspace) isHomeOf(record Record) bool {
	return record.Kind == Filter && record.sharing.home == k.home
}

// Filter returns a key's filter, or nil if the key is absent. If the filter is
// another server's, the whole Tx is run there.
func (tx *Tx) Filter(name []byte) (Object, error) {
	record := tx.Get(name)
	switch {
	case !record.Exists():
		return nil, nil
	case record.Kind != Filter:
		return nil, ErrWrongType
	case tx.k.shared == nil, record.revision == 0: // A filter that is being made can be made anywhere.
		return record.Object, nil
	}
	home := record.sharing.home
	tx.severalHomes, tx.home = tx.severalHomes || tx.home != Home{} && tx.home != home, home
	switch {
	case home != tx.k.home:
		tx.k.shared.routes.Store(string(name), home)
		return nil, elsewhere{home}
	case record.Object == nil:
		return nil, errLost
	}
	return record.Object, nil
}

// checkHomes fails unless all the filters that a Tx has used are here.
func (tx *Tx) checkHomes() error {
	switch {
	case tx.severalHomes:
		return errSeveralHomes
	case tx.home != Home{} && tx.home != tx.k.home:
		return elsewhere{tx.home}
	}
	return nil
}

// route is the home that a step's filter was last seen on. A request that has
// been forwarded already takes none, so it cannot go round in circles.
func (k *Keyspace) route(call *command.Call, step command.Step) (home Home, known bool) {
	if k.shared == nil || !step.Command.Flags.Has(command.AtHome) || call.IsPeer() {
		return home, false
	}
	found, _ := k.shared.routes.Load(string(step.Command.Keys(step.Words)[0]))
	home, known = found.(Home)
	return home, known
}

func (s *shared) forgetRoute(name string) {
	if s != nil {
		s.routes.Delete(name)
	}
}

func (k *Keyspace) forward(call *command.Call, home Home, steps []command.Step, isolated bool) error {
	err := k.shared.Forward(call, home, steps, isolated)
	if err != nil {
		for _, name := range namesIn(steps...) {
			k.shared.forgetRoute(name)
		}
	}
	return err
}

func (k *Keyspace) forwardCommand(call *command.Call, home Home) error {
	steps := []command.Step{{Command: call.Command, Words: call.Words}}
	err := k.forward(call, home, steps, false)
	call.Reply.Buffer = append(call.Reply.Buffer, steps[0].Reply...)
	return err
}
