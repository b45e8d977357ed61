package sentinel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// StatusCommand is how the servers ask each other how they are.
const StatusCommand = "PEER.STATUS"

var (
	nameArg     = &command.Arg{Name: "master-name"}
	errNoMaster = command.Errorf("No such master with that name")
)

// Family describes the commands of the sentinel port.
func (s *Sentinel) Family() command.Family {
	// Redis keeps these for operators, but here they only tell a client where to connect.
	access := command.In(category.Connection | category.Fast).TouchesNothing()
	named := func(name, summary string, run func(*command.Call) error) command.Spec {
		return command.Spec{Name: name, Summary: summary, Args: []*command.Arg{nameArg}, Access: access, Run: run}
	}
	return command.Family{
		Group:     "sentinel",
		Title:     "Sentinel",
		Light:     true,
		InfoTitle: "Sentinel",
		Info:      s.info,
		Specs: []command.Spec{{
			Name:    "SENTINEL",
			Summary: "Tells clients which server to use.",
			Subcommands: []command.Spec{
				named("GET-MASTER-ADDR-BY-NAME", "Gives a ready server's host and port, or null.", s.masterAddress),
				named("MASTER", "Describes the master.", s.known(s.writeMaster)),
				named("SENTINELS", "Describes the other servers' sentinels.", s.known(writeSentinels)),
				named("REPLICAS", "Gives an empty array.", s.known(writeNoReplicas)),
				named("SLAVES", "Gives an empty array.", s.known(writeNoReplicas)),
				{Name: "MASTERS", Summary: "Describes the one master, in an array.", Access: access, Run: s.masters},
			},
		}},
	}
}

// PeerFamily describes the command that the other servers' sentinels send to the main port.
func (s *Sentinel) PeerFamily() command.Family {
	return command.Family{
		Group:   "cluster",
		Title:   "Sentinels",
		Light:   true,
		Metrics: s.metrics,
		Specs: []command.Spec{{
			Name:    StatusCommand,
			Summary: "Says how this server is, and which it names; only the servers of a cluster may send it.",
			Access:  command.ForPeers(),
			Run:     s.status,
		}},
	}
}

func (s *Sentinel) status(call *command.Call) error {
	encoded, err := json.Marshal(s.view().self)
	call.Reply.Bytes(encoded)
	return err
}

// known makes a handler that refuses another master's name.
func (s *Sentinel) known(write func(*command.Call, view)) func(*command.Call) error {
	return func(call *command.Call) error {
		if call.Text(nameArg) != s.Name {
			return errNoMaster
		}
		write(call, s.view())
		return nil
	}
}

// master is the server that is named, or that was until none was ready.
func (v view) master() Address { return cmp.Or(v.self.Choice.Master, v.self.Address) }

// A localClient knows the address at which it reached this server.
type localClient interface{ LocalAddress() string }

func (s *Sentinel) masterFor(call *command.Call, v view) Address {
	master := v.master()
	if client, knows := call.Client.(localClient); knows && s.HasAnyHost {
		master.Host, _, _ = net.SplitHostPort(client.LocalAddress())
	}
	return master
}

// masterAddress gives null while no server is ready, which sends a client on to the next sentinel.
func (s *Sentinel) masterAddress(call *command.Call) error {
	v := s.view()
	if call.Text(nameArg) != s.Name || !v.isReady {
		call.Reply.NullArray()
		return nil
	}
	master := s.masterFor(call, v)
	call.Reply.Array(2)
	call.Reply.Text(master.Host)
	call.Reply.Text(master.Port)
	return nil
}

func (s *Sentinel) masters(call *command.Call) error {
	call.Reply.Array(1)
	s.writeMaster(call, s.view())
	return nil
}

func (s *Sentinel) writeMaster(call *command.Call, v view) {
	master, flags := s.masterFor(call, v), "master"
	if !v.isReady {
		flags = "s_down,o_down,master"
	}
	writeFields(call.Reply,
		"name", s.Name,
		"ip", master.Host,
		"port", master.Port,
		"flags", flags,
		"role-reported", "master",
		"down-after-milliseconds", strconv.FormatInt(2*probeTimeout.Milliseconds(), 10),
		"config-epoch", strconv.FormatInt(v.self.Choice.Epoch, 10),
		"num-slaves", "0",
		"num-other-sentinels", strconv.Itoa(len(v.others)),
		"quorum", "1",
	)
}

func writeSentinels(call *command.Call, v view) {
	call.Reply.Array(len(v.others))
	for _, other := range slices.SortedFunc(slices.Values(v.others), bySeniority) {
		address, flags := Address{other.Address.Host, other.SentinelPort}, "sentinel"
		if other.Health == Down {
			flags = "s_down,sentinel,disconnected"
		}
		writeFields(call.Reply, "name", address.String(), "ip", address.Host, "port", address.Port, "flags", flags)
	}
}

func writeNoReplicas(call *command.Call, _ view) { call.Reply.Array(0) }

// writeFields writes a map. Every value is a string, as in Redis, and Jedis fails on any other.
func writeFields(reply *command.Reply, namesAndValues ...string) {
	reply.Map(len(namesAndValues) / 2)
	for _, text := range namesAndValues {
		reply.Text(text)
	}
}

func (s *Sentinel) info() []command.InfoField {
	v, state := s.view(), "ok"
	if !v.isReady {
		state = "odown"
	}
	return []command.InfoField{
		command.Field("sentinel_masters", 1),
		command.Field("master0", fmt.Sprintf("name=%s,status=%s,address=%v,slaves=0,sentinels=%d",
			s.Name, state, v.master(), len(v.others)+1)),
	}
}

func (s *Sentinel) metrics() command.Metrics {
	return command.Metrics{
		command.Counter("nextid_sentinel_switches_total", "Times that this sentinel has named another master.",
			func() uint64 { return s.view().switches }),
		command.Alarm("nextid_sentinel_no_master", "1 while this sentinel knows of no ready server.",
			func() bool { return !s.view().isReady }),
	}
}
