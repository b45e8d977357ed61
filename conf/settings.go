package conf

import (
	"io"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/generator"
)

const longestRetention = 3650 * 24 * time.Hour

// settings is a Config while it is being read. Each setting is declared once, as a flag.
type settings struct {
	Config
	flags *pflag.FlagSet

	file, bind, passwordFile    string
	endpoints, etcdPasswordFile string
	postgresPasswordFile        string
	linkSchemes                 string
	sentinelAnnounce            string
	grace                       time.Duration
	epoch                       time.Time
	maxAhead                    time.Duration
	version                     bool

	clusterList, clusterSecretFile string
}

func newSettings() *settings {
	s := &settings{flags: pflag.NewFlagSet("nextid", pflag.ContinueOnError)}
	s.flags.SortFlags = false
	s.flags.SetOutput(io.Discard)
	s.flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(normalName(name))
	})
	s.declareListeners()
	s.declareGenerator()
	s.declareKeys()
	s.declareFilters()
	s.declareLinks()
	s.declareJobs()
	s.declarePostgres()
	s.declareSecurity()
	s.declareBuiltInCluster()
	s.declareCluster()
	s.declareSentinel()
	s.declareLimits()
	s.declareLogs()
	s.add("config", "", "a file of settings, one name and value to a line", path(&s.file))
	s.flags.BoolVarP(&s.version, "version", "v", false, "print the version and exit")
	return s
}

func (s *settings) declareLogs() {
	s.add("slowlog-log-slower-than", "10000", "the microseconds from which SLOWLOG keeps a command; -1 turns it off",
		integer(&s.SlowLogMicroseconds, -1, 3_600_000_000))
	s.add("slowlog-max-len", "128", "how many commands SLOWLOG keeps", integer(&s.SlowLogLength, 0, 10_000))
	s.add("log-level", "info", "the least severe messages to log", choice(&s.LogLevel,
		named[slog.Level]{"debug", slog.LevelDebug}, named[slog.Level]{"info", slog.LevelInfo},
		named[slog.Level]{"warn", slog.LevelWarn}, named[slog.Level]{"error", slog.LevelError}))
	s.add("log-format", "text", "how log lines are written, to standard error",
		choice(&s.LogJSON, named[bool]{"text", false}, named[bool]{"json", true}))
}

func (s *settings) declareListeners() {
	s.add("bind", "127.0.0.1", "the addresses to listen on, or * for all", text(&s.bind, "addresses"))
	s.add("port", "6379", "the port for Redis clients; 0 turns it off", integer(&s.Port, 0, math.MaxUint16))
	s.add("unixsocket", "", "also listen on this Unix socket", path(&s.UnixSocket))
	s.add("http-addr", "127.0.0.1:9379", "where to serve the status page, /metrics, /healthz and /readyz, or off",
		text(&s.HTTPAddr, "host:port"))
	s.add("http-read-only", "no", "turn the status page's actions off", yesNo(&s.HTTPReadOnly))
	s.flags.Lookup("http-read-only").NoOptDefVal = "yes"
	s.declareAPI()
	s.add("dir", "./nextid-data", "the data folder", path(&s.Dir))
	s.add("require-data", "no",
		"never start from nothing: a single server needs a folder that has data, and any other a cluster that exists",
		yesNo(&s.RequireData))
	s.flags.Lookup("require-data").NoOptDefVal = "yes"
}

func (s *settings) declareGenerator() {
	g := &s.Generator
	s.add("node-id", "",
		"this server's number in its IDs; separate servers need different ones "+
			"(default: 0, or in a cluster a free one)",
		integer(&g.Node, 0, math.MaxInt64))
	s.add("layout", "time:41,node:10,seq:12",
		"an ID's fields from high bits to low, or a preset: "+
			"twitter, discord, instagram, sonyflake, sonyflake2, baidu, yitter, js53",
		&value[generator.Layout]{&g.Layout, "fields", generator.ParseLayout, generator.Layout.String})
	s.add("epoch", "",
		"when ID time begins: a date, an RFC 3339 time or Unix milliseconds (default: the preset's, or 2020-01-01)",
		moment(&s.epoch))
	s.add("min-id", "", "make every ID larger than this one", integer(&g.MinID, 0, math.MaxInt64))
	s.add("backfill-node-id", "", "a node ID that no generator has used, to be set aside for NEXTID AT",
		integer(&s.Backfill.Node, 0, math.MaxInt64))
	s.Backfill.Node = -1
	s.add("backfill-after-restore", "",
		"the time of a restore, to confirm that backfill-node-id was not used before it",
		moment(&s.Backfill.AfterRestore))
	s.add("lanes", "", "how many lanes issue IDs; 1 gives a total order (default: the number of cores)",
		integer(&g.Lanes, 1, 1024))
	g.Lanes = min(runtime.GOMAXPROCS(0), 1024)
	s.add("max-ahead", "1s", "how far a burst may borrow from the future before callers wait",
		duration(&s.maxAhead, 0, time.Hour))
	s.add("ceiling-window", "", "how far ahead the time ceiling is saved (default: max-ahead plus 2s)",
		duration(&g.Window, 100*time.Millisecond, 2*time.Hour))
	s.add("clock-rollback", "continue", "what to do while the clock is behind an earlier reading", choice(&g.Rollback,
		named[generator.RollbackPolicy]{"continue", generator.Continue},
		named[generator.RollbackPolicy]{"refuse", generator.Refuse}))
	s.add("clock-leap-wait", "5m",
		"how long a leap of the clock by an hour or more must last before IDs and schedules follow it",
		duration(&s.ClockLeapWait, 0, 24*time.Hour))
}

func (s *settings) declareKeys() {
	s.add("key-memory", "",
		"the memory that keeps keys, links and jobs at hand, beyond which they are read from disk; "+
			"0 means all (default: an eighth of memory-limit)",
		size(&s.KeyMemory, 0))
	s.KeyMemory = -1
	s.add("counter-keys", "",
		"keys that INCR leaves as strings, which may go back, such as limit:*; "+
			"repeat it, or put blanks between patterns",
		patterns(&s.CounterKeys))
	s.add("allow-flush", "no", "let FLUSHALL and FLUSHDB remove all the data, on a server for tests",
		yesNo(&s.AllowFlush))
	s.flags.Lookup("allow-flush").NoOptDefVal = "yes"
	s.add("once-retention", "24h", "how long a ONCE token gets the same reply",
		duration(&s.OnceRetention, 100*time.Millisecond, longestRetention))
	s.add("once-space", "",
		"the space that ONCE tokens and their replies may take (default: 8gb, or in a cluster 256mb)",
		size(&s.OnceSpace, 1))
}

func (s *settings) declareFilters() {
	s.add("maxmemory", "",
		"the memory that Bloom filters may take, such as 200mb; 0 means all (default: half of memory-limit)",
		size(&s.MaxMemory, 0))
	s.MaxMemory = -1
	s.add("filter-copies", "2", "how many servers of a cluster hold each filter, its owner among them",
		integer(&s.FilterCopies, 1, 9))
	s.add("bloom-fsync", "everysec", "when the filters' log is synced, which decides what a power cut may cost",
		choice(&s.BloomSyncAlways, named[bool]{"always", true}, named[bool]{"everysec", false}))
}

func (s *settings) declareJobs() {
	s.add("job-retention", "24h", "how long a job is kept once it is done, and its UNIQUE key with it",
		duration(&s.JobRetention, time.Second, longestRetention))
	s.add("cron-dialect", "none", "how to read a new schedule's expression when it names no DIALECT",
		choice(&s.CronDialect, named[string]{"none", ""}, named[string]{"unix", "UNIX"},
			named[string]{"spring", "SPRING"}, named[string]{"quartz", "QUARTZ"}, named[string]{"aws", "AWS"}))
}

func (s *settings) declareSecurity() {
	s.add("requirepass", "", "the password that clients must give", secret(&s.Password))
	s.add("requirepass-file", "", "a file that holds the password", path(&s.passwordFile))
	s.add("aclfile", "", "a file of users and their permissions, in Redis's format", path(&s.ACLFile))
	s.add("protected-mode", "yes", "with no password, accept only clients on this machine", yesNo(&s.ProtectedMode))
	s.add("tls-port", "0", "the port for TLS clients; 0 turns it off", integer(&s.TLS.Port, 0, math.MaxUint16))
	s.add("tls-cert-file", "", "the server's certificate, in PEM", path(&s.TLS.CertFile))
	s.add("tls-key-file", "", "the certificate's private key, in PEM", path(&s.TLS.KeyFile))
	s.add("tls-ca-cert-file", "", "the authorities that sign client certificates; without it, none is asked for",
		path(&s.TLS.CAFile))
	s.add("tls-auth-clients", "yes", "whether clients must show a certificate, if there is a tls-ca-cert-file",
		choice(&s.TLS.AuthClients,
			named[string]{"yes", "yes"}, named[string]{"optional", "optional"}, named[string]{"no", "no"}))
}

func (s *settings) declareLimits() {
	s.add("maxclients", "10000", "the most connections at once", integer(&s.MaxClients, 1, 1_000_000))
	s.add("memory-limit", "",
		"the memory that the whole process should keep within, of which the default budgets are parts "+
			"(default: the machine's or the container's)",
		size(&s.MemoryLimit, 128<<20))
	s.add("client-buffers", "",
		"the memory that all connections' large buffers share (default: an eighth of memory-limit, up to 512mb)",
		size(&s.ClientBuffers, 1<<20))
	s.ClientBuffers = 512 << 20
	s.add("client-stall-timeout", "1m", "close a connection that holds buffers and makes no progress for this long",
		duration(&s.StallTimeout, 100*time.Millisecond, 24*time.Hour))
	s.add("shutdown-delay", "0s",
		"how long after SIGTERM to go on serving while /readyz fails, for a load balancer to notice",
		duration(&s.ShutdownDelay, 0, time.Hour))
	s.add("shutdown-timeout", "10s", "how long SIGTERM waits for clients to read their replies",
		duration(&s.ShutdownTimeout, 0, time.Hour))
	s.add("event-loops", "",
		"pairs of epoll loops, on Linux; 0 gives each connection a goroutine (default: half the cores, from 1 to 8)",
		integer(&s.EventLoops, 0, 256))
	s.EventLoops = min(max(1, runtime.GOMAXPROCS(0)/2), 8)
	s.add("busy-poll", "100us", "how long a busy event loop polls before it sleeps; 0 turns it off",
		duration(&s.BusyPoll, 0, 10*time.Millisecond))
}

// add declares a setting. With an empty initial value, its target is left as it is.
func (s *settings) add(name, initial, usage string, v pflag.Value) {
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(err)
		}
	}
	s.flags.VarPF(v, name, "", usage).DefValue = initial
}

func normalName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// isSetting tells settings from flags that make sense only on a command line.
func isSetting(flag *pflag.Flag) bool { return flag != nil && flag.Name != "version" }
