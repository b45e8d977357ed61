package filterowner

import (
	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A server is another owner.
type server struct {
	self   *Owner
	folder uuid.UUID
}

func folderOf(record keyspace.Record) (folder uuid.UUID) {
	copy(folder[:], record.Sharing)
	return folder
}

// Locate implements [catalog.Owner].
func (o *Owner) Locate(name []byte, record keyspace.Record) transact.Server {
	found := server{o, folderOf(record)}
	o.routes.Store(string(name), found)
	return found
}

// Route implements [transact.Router]. A stale route does no harm, since any server can run any command.
func (o *Owner) Route(name []byte) transact.Server {
	if found, isKnown := o.routes.Load(string(name)); isKnown {
		return found.(server)
	}
	return nil
}

func (s server) Forward(call *command.Call, steps []command.Step, isolated bool) error {
	err := s.self.Peers.Forward(call, s.folder, steps, isolated)
	for i := 0; i < len(steps) && err != nil; i++ {
		for _, name := range steps[i].Command.Keys(steps[i].Words) {
			s.self.routes.Delete(string(name))
		}
	}
	return err
}
