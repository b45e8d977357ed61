package server

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

func (srv *Server) isSentinel() bool { return srv.options.SentinelName != "" }

// mode is as HELLO and INFO give it.
func (srv *Server) mode() string {
	if srv.isSentinel() {
		return "sentinel"
	}
	return "standalone"
}

// ownFamilies are those that every Server has. A sentinel has no data, and so no transactions.
func (srv *Server) ownFamilies() []command.Family {
	subscribing := subscribeCommands()
	if !srv.isSentinel() {
		return []command.Family{subscribing, connectionCommands(), transactionCommands(), srv.serverCommands()}
	}
	// To hear of a new master is part of connecting, so it needs no right to a channel.
	for i := range subscribing.Specs {
		subscribing.Specs[i].Access = slowConnection
	}
	return []command.Family{subscribing, connectionCommands(), srv.serverCommands()}
}

func (srv *Server) roleCommand() command.Spec {
	return command.Spec{
		Name:    "ROLE",
		Summary: "Says that this is a master with no replicas, which some clients check after asking a sentinel.",
		Access:  command.In(category.Admin | category.Fast | category.Dangerous).TouchesNothing(),
		Run:     srv.role,
	}
}

func (srv *Server) role(call *command.Call) error {
	reply := call.Reply
	if srv.isSentinel() {
		reply.Array(2)
		reply.Text("sentinel")
		reply.Array(1)
		reply.Text(srv.options.SentinelName)
		return nil
	}
	reply.Array(3)
	reply.Text("master")
	reply.Int(0)
	reply.Array(0)
	return nil
}

// DisconnectClients closes each connection but those of a cluster's other servers, once the requests that
// it has sent are answered. It does not wait for that, and the Server goes on accepting connections.
func (srv *Server) DisconnectClients() {
	for _, s := range srv.allSessions() {
		if s.hasWire.Load() && s.currentLabels().user != command.PeerUser {
			s.wire.drain()
		}
	}
}

// LocalAddress is where the client reached this server.
func (i *identity) LocalAddress() string { return i.local }
