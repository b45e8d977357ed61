// Package testpg runs a real PostgreSQL, and PgBouncer, for tests.
package testpg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/syncx"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

const startTimeout = time.Minute

// Find returns the path of one of PostgreSQL's programs, or "". Debian keeps most of them off the PATH.
func Find(program string) string {
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	if len(found) == 0 {
		return ""
	}
	return found[len(found)-1]
}

// Need skips a test where PostgreSQL is not installed.
func Need(t testing.TB) {
	t.Helper()
	if Find("initdb") == "" {
		testkit.Lacks(t, "PostgreSQL")
	}
}

// A Server is one PostgreSQL, across its restarts. It trusts every user but "guarded", who needs a password.
type Server struct {
	// Address is on the loopback interface.
	Address  string
	workDir  string
	settings []string
	running  *exec.Cmd
	names    atomic.Int64
}

// New starts a Server with some settings, each a name, = and a value.
func New(settings ...string) (*Server, error) {
	port := harness.FreePort()
	workDir, err := newWorkDir()
	if err != nil {
		return nil, err
	}
	s := &Server{Address: harness.Loopback(port), workDir: workDir}
	defaults := []string{
		"port=" + port, "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200",
	}
	for _, setting := range append(defaults, settings...) {
		s.settings = append(s.settings, "-c", setting)
	}
	initdb := s.command(Find("initdb"), "-D", s.Dir(), "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync")
	output, err := initdb.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("initdb: %w: %s", err, output)
	}
	const logins = "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
	if err := os.WriteFile(filepath.Join(s.Dir(), "pg_hba.conf"), []byte(logins), 0o600); err != nil {
		return nil, err
	}
	return s, s.Start()
}

// Start is for a test's own Server. It ends with the test.
func Start(t testing.TB, settings ...string) *Server {
	Need(t)
	s, err := New(settings...)
	testkit.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// Dir is the data folder.
func (s *Server) Dir() string { return filepath.Join(s.workDir, "data") }

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = s.workDir, attributes()
	return cmd
}

// Start returns once the server takes connections.
func (s *Server) Start() (err error) {
	for began := time.Now(); time.Since(began) < startTimeout; {
		// Children of a server that was killed may keep its memory for a moment, and the new one then exits.
		s.running = s.command(Find("postgres"), append([]string{"-D", s.Dir()}, s.settings...)...)
		if err := s.running.Start(); err != nil {
			return err
		}
		err = awaitAnswer(s.running, s.URL("postgres"))
		if err == nil {
			return nil
		}
	}
	return err
}

// awaitAnswer also reaps the process, whenever that ends.
func awaitAnswer(cmd *exec.Cmd, url string) (err error) {
	exited := testkit.Background(cmd.Wait)
	for began := time.Now(); time.Since(began) < startTimeout; time.Sleep(20 * time.Millisecond) {
		err = Exec(url, "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case exit := <-exited:
			return errors.Join(err, exit)
		default:
		}
	}
	return err
}

// Close kills the server, and removes its data.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.workDir)
}

// URL is that of a database.
func (s *Server) URL(database string) string { return URLAt(s.Address, database) }

// URLAt is URL for a proxy or a pooler.
func URLAt(address, database string) string {
	return "postgres://postgres@" + address + "/" + database + "?sslmode=disable"
}

// NewDatabase returns the name of an empty one, or of a copy of one that nobody is connected to.
func (s *Server) NewDatabase(t testing.TB, like ...string) string {
	name := fmt.Sprint("test", s.names.Add(1))
	create := "CREATE DATABASE " + strings.Join(append([]string{name}, like...), " TEMPLATE ")
	testkit.Must(t, Exec(s.URL("postgres"), create))
	return name
}

// Exec runs some statements.
func Exec(url, sql string) error {
	_, err := Query(url, sql)
	return err
}

// Query gives the last statement's rows as text, as psql -At does.
func Query(url, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil {
		return "", err
	}
	var rows []string
	for _, row := range results[len(results)-1].Rows {
		rows = append(rows, string(bytes.Join(row, []byte("|"))))
	}
	return strings.Join(rows, "\n"), nil
}

// poolerConfig takes the host, PostgreSQL's port and PgBouncer's. After an outage, each cancelled query uses up one
// try to log in, so the default pause of 15 s between tries could keep the pool empty for minutes.
const poolerConfig = `[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_login_retry = 1
`

// Pool starts PgBouncer in transaction mode, with fewer connections than its clients have, and returns its address.
func (s *Server) Pool(t testing.TB) string {
	program, port := cmp.Or(Find("pgbouncer"), "/usr/sbin/pgbouncer"), harness.FreePort()
	if _, err := os.Stat(program); err != nil {
		testkit.Lacks(t, "PgBouncer")
	}
	host, target, _ := net.SplitHostPort(s.Address)
	config := filepath.Join(s.workDir, "pgbouncer"+port+".ini")
	testkit.Must(t, os.WriteFile(config, fmt.Appendf(nil, poolerConfig, host, target, port), 0o644))
	var supervisor sync.WaitGroup
	supervisor.Go(func() { s.supervise(t, program, config) })
	t.Cleanup(supervisor.Wait)
	address := net.JoinHostPort(host, port)
	answers := func() bool { return Exec(URLAt(address, "postgres"), "SELECT 1") == nil }
	testkit.Eventually(t, "PgBouncer answers", answers)
	return address
}

// supervise keeps PgBouncer running until the test ends. Version 1.18 can crash when a query is cancelled.
func (s *Server) supervise(t testing.TB, program, config string) {
	for ctx := t.Context(); ctx.Err() == nil; syncx.Sleep(ctx, time.Second) {
		pooler := exec.CommandContext(ctx, program, config)
		pooler.Dir, pooler.SysProcAttr = s.workDir, attributes()
		output, err := pooler.CombinedOutput()
		if ctx.Err() == nil {
			t.Logf("PgBouncer ended with %v:\n%s", err, output[max(0, len(output)-1000):])
		}
	}
}
