package server

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/pubsub"
)

type infoSection struct {
	title  string
	fields func() []command.InfoField
}

func (srv *Server) infoSections() []infoSection {
	sections := []infoSection{
		{"Server", srv.serverInfo},
		{"Clients", srv.clientsInfo},
		{"Memory", srv.memoryInfo},
		{"Persistence", func() []command.InfoField { return []command.InfoField{command.Field("loading", 0)} }},
		{"Stats", srv.statsInfo},
		{"Replication", replicationInfo},
		{"Cluster", func() []command.InfoField { return []command.InfoField{command.Field("cluster_enabled", 0)} }},
		{"Commandstats", srv.commandsInfo},
	}
	for _, family := range srv.registry.Families() {
		if family.Info != nil {
			sections = append(sections, infoSection{family.InfoTitle, family.Info})
		}
	}
	return sections
}

func (srv *Server) info(call *command.Call) error {
	asked := call.List(sectionsArg)
	isAsked := func(title string) bool {
		return slices.ContainsFunc(asked, func(word []byte) bool { return command.IsWord(word, title) })
	}
	all := asked == nil || isAsked("ALL") || isAsked("EVERYTHING") || isAsked("DEFAULT")

	var blocks []string
	for _, section := range srv.infoSections() {
		if !all && !isAsked(strings.ToUpper(section.title)) {
			continue
		}
		var block strings.Builder
		fmt.Fprintf(&block, "# %s\r\n", section.title)
		for _, field := range section.fields() {
			fmt.Fprintf(&block, "%s:%s\r\n", field.Name, command.Printable(field.Value))
		}
		blocks = append(blocks, block.String())
	}
	call.Reply.Verbatim(strings.Join(blocks, "\r\n"))
	return nil
}

func (srv *Server) serverInfo() []command.InfoField {
	return []command.InfoField{
		command.Field("redis_version", redisVersion),
		command.Field("redis_mode", srv.mode()),
		command.Field("server_name", "nextid"),
		command.Field("nextid_version", srv.options.Version),
		command.Field("go_version", runtime.Version()),
		command.Field("os", runtime.GOOS+" "+runtime.GOARCH),
		command.Field("event_loops", len(srv.loops)),
		command.Field("process_id", os.Getpid()),
		command.Field("tcp_port", srv.options.Settings["port"]),
		command.Field("uptime_in_seconds", int64(srv.uptime()/time.Second)),
		command.Field("uptime_in_days", int64(srv.uptime()/(24*time.Hour))),
	}
}

func (srv *Server) clientsInfo() []command.InfoField {
	return []command.InfoField{
		command.Field("connected_clients", srv.sessionCount()),
		command.Field("blocked_clients", srv.stats.blocked.Load()),
		command.Field("pubsub_clients", srv.stats.subscribers.Load()),
		command.Field("maxclients", srv.options.MaxClients),
	}
}

func (srv *Server) memoryInfo() []command.InfoField {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	used := samples[0].Value.Uint64() - samples[1].Value.Uint64()
	return []command.InfoField{
		command.Field("used_memory", used),
		command.Field("used_memory_human", fmt.Sprintf("%.2fM", float64(used)/mib)),
		command.Field("mem_clients_normal", srv.budget.used.Load()),
	}
}

func (srv *Server) statsInfo() []command.InfoField {
	var commands uint64
	for i := range srv.stats.commands {
		commands += srv.stats.commands[i].calls()
	}
	return []command.InfoField{
		command.Field("total_connections_received", srv.stats.accepted.Load()),
		command.Field("rejected_connections", srv.stats.rejected.Load()),
		command.Field("total_commands_processed", commands),
		command.Field("total_error_replies", srv.stats.errorReplies.Load()),
		command.Field("pubsub_channels", srv.options.Broker.CountNames(pubsub.Channel)),
		command.Field("pubsub_patterns", srv.options.Broker.CountNames(pubsub.Pattern)),
		command.Field("pubsubshard_channels", srv.options.Broker.CountNames(pubsub.Shard)),
	}
}

func replicationInfo() []command.InfoField {
	return []command.InfoField{command.Field("role", "master"), command.Field("connected_slaves", 0)}
}

func (srv *Server) commandsInfo() (fields []command.InfoField) {
	for _, cmd := range srv.registry.All() {
		stats := &srv.stats.commands[cmd.Index]
		if calls := stats.calls(); calls > 0 {
			usec := float64(stats.nanoseconds.Load()) / 1000
			fields = append(fields, command.Field("cmdstat_"+cmd.FullName, fmt.Sprintf(
				"calls=%d,usec=%.0f,usec_per_call=%.2f,rejected_calls=0,failed_calls=%d",
				calls, usec, usec/float64(calls), stats.failures.Load())))
		}
	}
	return fields
}
