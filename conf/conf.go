// Package conf reads the server's settings from flags, the environment and a
// config file, in that order of precedence.
package conf

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/generator"
)

// Config is the settings, checked.
type Config struct {
	Bind          []string
	Port          int
	UnixSocket    string
	HTTPAddr      string // empty if off
	HTTPReadOnly  bool
	APIAddr       string // empty if off
	APITLS        bool
	Dir           string
	RequireData   bool
	Password      string
	ACLFile       string
	ProtectedMode bool
	TLS           TLS
	Etcd          Etcd
	Sentinel      Sentinel
	Cluster       Cluster
	// Advertise may lack a host, a port or both.
	Advertise string

	MaxClients      int
	ClientBuffers   int64 // unless it is given, the most that the default may be
	StallTimeout    time.Duration
	ShutdownDelay   time.Duration
	ShutdownTimeout time.Duration
	EventLoops      int
	BusyPoll        time.Duration

	// Generator lacks only its Store and Logger.
	Generator generator.Config
	Backfill  Backfill
	// ClockLeapWait is how long a leap forward must last to be followed.
	ClockLeapWait time.Duration

	// MemoryLimit is what the default budgets are parts of. It is 0 for all that there is.
	MemoryLimit int64
	// KeyMemory and MaxMemory are negative if unset, and 0 for all that there is.
	KeyMemory       int64
	MaxMemory       int64
	BloomSyncAlways bool
	// FilterCopies is how many servers of a cluster hold each filter.
	FilterCopies int

	// CounterKeys are glob patterns.
	CounterKeys []string
	AllowFlush  bool

	OnceRetention time.Duration
	// OnceSpace is 0 if unset.
	OnceSpace int64

	Links        Links
	Postgres     Postgres
	JobRetention time.Duration
	// CronDialect is spelt as CRON.SET spells it, or is empty.
	CronDialect string

	// SlowLogMicroseconds is negative if the slow log is off.
	SlowLogMicroseconds int64
	SlowLogLength       int

	LogLevel slog.Level
	LogJSON  bool

	// Warnings are about input that was ignored.
	Warnings []string
	// Shown is every setting that is no secret, as text, by name.
	Shown map[string]string

	given         map[string]bool
	args, environ []string
}

// IsGiven reports whether a setting, by its flag's name, came from a flag, a variable or the file.
func (c *Config) IsGiven(setting string) bool { return c.given[setting] }

// Backfill is the settings of NEXTID AT.
type Backfill struct {
	// Node is -1 if unset.
	Node         int64
	AfterRestore time.Time
}

// TLS is the settings of the TLS port, which is off if Port is 0.
type TLS struct {
	Port                      int
	CertFile, KeyFile, CAFile string
	// AuthClients is yes, optional or no. It applies if CAFile is set.
	AuthClients string
}

// Load returns these when it is asked for help or the version, in place of a Config.
var (
	ErrHelp    = pflag.ErrHelp
	ErrVersion = errors.New("the version was asked for")
)

// Load reads arguments without the program's name, and an environment as [os.Environ] gives it.
// A subcommand passes its own flags as extra, whose Args are then the arguments that are not flags.
func Load(args, environ []string, extra ...*pflag.FlagSet) (*Config, error) {
	s := newSettings()
	if err := s.applyArgs(args, extra); err != nil {
		return nil, err
	}
	if s.version {
		return nil, ErrVersion
	}
	// Each source fills in only what the ones before it left unset.
	if err := s.applyEnvironment(environ); err != nil {
		return nil, err
	}
	if s.file != "" {
		if err := s.applyFile(s.file); err != nil {
			return nil, err
		}
	}
	if err := s.finish(); err != nil {
		return nil, err
	}
	s.args, s.environ = args, environ
	s.Shown, s.given = map[string]string{}, map[string]bool{}
	s.flags.VisitAll(func(flag *pflag.Flag) {
		s.given[flag.Name] = flag.Changed
		if isSetting(flag) && !isSecret(flag.Value) {
			s.Shown[flag.Name] = flag.Value.String()
		}
	})
	return &s.Config, nil
}

// finish checks the settings against each other, and works out what follows from them.
func (s *settings) finish() error {
	return errors.Join(
		s.finishListeners(), readPassword("requirepass", s.passwordFile, &s.Password), s.finishAPI(), s.finishLinks(),
		s.finishPostgres(), s.finishSentinel(), s.finishCluster(), s.finishGenerator(),
	)
}

// Flags describes the settings.
func Flags() *pflag.FlagSet { return newSettings().flags }

func (s *settings) finishListeners() error {
	s.Bind = strings.Fields(strings.ReplaceAll(s.bind, ",", " "))
	if isOff(s.HTTPAddr) {
		s.HTTPAddr = ""
	}
	tls := s.TLS
	switch {
	case s.Port == 0 && tls.Port == 0 && s.UnixSocket == "":
		return errors.New("port is 0, and with no tls-port or unixsocket there is nothing to listen on")
	case len(s.Bind) == 0:
		return errors.New("bind is empty; give an address, or * for all")
	case slices.ContainsFunc(s.Bind, func(host string) bool { return strings.Count(host, ":") == 1 }):
		return errors.New("bind takes addresses without a port; give that with port")
	case s.Dir == "":
		return errors.New("dir is empty")
	case tls.Port != 0 && tls.Port == s.Port:
		return fmt.Errorf("port and tls-port are both %d; for TLS alone, set port to 0", s.Port)
	case tls.Port != 0 && (tls.CertFile == "" || tls.KeyFile == ""):
		return errors.New("tls-port needs tls-cert-file and tls-key-file")
	case tls.Port == 0 && tls.CertFile+tls.KeyFile+tls.CAFile != "":
		return errors.New("TLS files are given but tls-port is not, so nothing would be encrypted")
	case s.flags.Changed("tls-auth-clients") && tls.AuthClients != "no" && tls.CAFile == "":
		return errors.New("tls-auth-clients needs tls-ca-cert-file")
	}
	return nil
}

func isOff(address string) bool {
	return slices.Contains([]string{"", "off", "no", "none"}, strings.ToLower(address))
}

var errEmptyFile = errors.New("is empty")

// readPassword takes a password from its file, if it has one.
func readPassword(setting, file string, password *string) error {
	const longestPassword = 4096
	if file != "" {
		if *password != "" {
			return fmt.Errorf("%s and %[1]s-file are both set; keep one", setting)
		}
		text, err := readText(file, largestFile)
		if err != nil {
			return fmt.Errorf("%s-file: %w", setting, err)
		}
		*password = strings.TrimSpace(text)
		if *password == "" {
			return fmt.Errorf("%s-file: %s %w", setting, file, errEmptyFile)
		}
		if strings.ContainsAny(*password, "\r\n") {
			return fmt.Errorf("%s-file: %s must hold the password on one line, and nothing else", setting, file)
		}
	}
	if len(*password) > longestPassword {
		return fmt.Errorf("the password is longer than %d bytes", longestPassword)
	}
	return nil
}

func (s *settings) finishGenerator() error {
	g := &s.Generator
	if !s.epoch.IsZero() {
		g.Layout = g.Layout.WithEpoch(s.epoch)
	}
	s.epoch = g.Layout.Epoch()
	g.MaxAhead = s.maxAhead
	if s.maxAhead == 0 {
		g.MaxAhead = -1 // The library reads 0 as its default.
	}
	g.Window = cmp.Or(g.Window, s.maxAhead+2*time.Second)
	switch node := s.Backfill.Node; {
	case node >= g.Layout.Nodes():
		return fmt.Errorf("backfill-node-id %d is out of range: the layout %v has nodes 0 to %d",
			node, g.Layout, g.Layout.Nodes()-1)
	case node == g.Node && s.flags.Changed("node-id"):
		return fmt.Errorf("node-id and backfill-node-id are both %d; they must differ", node)
	}
	return g.Validate()
}

// expandHome lets a config file or a quoted flag say ~/, as a shell would.
func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}
