package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/app"
	"github.com/nextid-project/nextid/internal/backup"
)

var backupCommand = subcommand{
	name: "backup", summary: "copy a running server to a file",
	usage: `Takes a consistent, checksummed copy of a running server, filters included.

Usage:
  nextid backup FILE [flags]

The file appears only once it is whole. Give - for standard output. From a server
of a cluster, it has all that etcd holds, and that server's filters.
`,
	declare: func(flags *pflag.FlagSet) action {
		server := serverFlags(flags)
		return func(ctx context.Context, line commandLine) error {
			if len(line.args) != 1 {
				return usageErrorf("expected a FILE")
			}
			return takeBackup(ctx, server, line.args[0])
		}
	},
}

func takeBackup(ctx context.Context, server *endpoint, path string) error {
	client, err := server.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	conn := client.Conn()
	defer conn.Close()
	var description string
	err = writeFile(path, func(file io.Writer) (err error) {
		description, err = backup.Verify(io.TeeReader(&backupSource{ctx: ctx, conn: conn}, io.MultiWriter(file, newProgress(0, "bytes"))))
		return err
	})
	if err == nil {
		fmt.Fprintf(os.Stderr, "Backed up %s.\n", description)
	}
	return err
}

type backupSource struct {
	ctx    context.Context
	conn   *redis.Conn
	offset int
	piece  string
}

func (s *backupSource) Read(buffer []byte) (n int, err error) {
	if s.piece == "" {
		s.piece, err = s.conn.Do(s.ctx, "BACKUP", s.offset).Text()
		if s.offset += len(s.piece); errors.Is(err, redis.Nil) {
			err = io.EOF
		}
	}
	n = copy(buffer, s.piece)
	s.piece = s.piece[n:]
	return n, err
}

var checkCommand = subcommand{
	name: "check", summary: "verify a backup, or a stopped server's data folder", takesSettings: true,
	usage: `Reads all of a backup or of a data folder, and exits 0 if it is whole.

Usage:
  nextid check FILE
  nextid check FOLDER
  nextid check [settings]    the folder that the server's settings name

A folder's server must be stopped. The check finishes any recovery from a crash, as a start would.
`,
	declare: func(*pflag.FlagSet) action { return check },
}

func check(ctx context.Context, line commandLine) (err error) {
	if len(line.args) > 1 {
		return usageErrorf("expected one FILE or FOLDER")
	}
	path, description := append(line.args, line.config.Dir)[0], ""
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		line.config.Dir = path
		description, err = app.CheckFolder(ctx, line.config)
	} else {
		err = readFile(path, func(file io.Reader) (err error) {
			description, err = backup.Verify(file)
			return err
		})
	}
	if err == nil {
		fmt.Printf("%s is whole: %s.\n", path, description)
	}
	return err
}

var restoreCommand = subcommand{
	name: "restore", summary: "make a new data folder from a backup", takesSettings: true,
	usage: `Makes a new data folder from a backup. A backup is old, so IDs, sequences and tokens
are moved past what may have been issued since, by margins that you confirm.

Usage:
  nextid restore FILE --skip N [--past NAME=VALUE]... [--min-id ID] [--yes] [settings]

Give it the server's --dir or --config. --min-id is the largest ID in use, if you know it.
`,
	declare: func(flags *pflag.FlagSet) action {
		readRaise := raiseFlags(flags)
		margin := flags.Duration("margin", time.Minute, "more than the old server's clock can have been ahead of this one's; new IDs are dated as far ahead")
		yes := flags.Bool("yes", false, "do not ask")
		return func(ctx context.Context, line commandLine) error {
			raise, err := readRaise()
			switch {
			case len(line.args) != 1 || *margin < 0:
				return usageErrorf("expected a FILE, and a --margin that is not negative")
			case err != nil:
				return err
			case len(line.config.Etcd.Endpoints) > 0:
				return usageErrorf("a restore makes a single server's folder, so leave --etcd out; `nextid cluster move` then takes that into a cluster")
			}
			r := app.Restore{Raise: raise, Margin: *margin}
			r.Confirm = func(plan app.RestorePlan) error { return confirm(ctx, describePlan(plan, r), *yes) }
			if err := readFile(line.args[0], func(file io.Reader) error { return r.Run(ctx, line.config, file) }); err != nil {
				return fmt.Errorf("%w; nothing was restored", err)
			}
			fmt.Printf("Restored into %s.\n", line.config.Dir)
			return nil
		}
	},
}

func describePlan(plan app.RestorePlan, r app.Restore) string {
	text := fmt.Sprintf(`The backup was taken at %s, which is %v ago. This restore will:
  - date new IDs from %s, with layout %s;
  - make each sequence skip %d values, or go past its --past, and raise the tokens of locks and jobs;
  - pass over the ticks that schedules have had since.
It cannot know what else has happened since, so before clients return:
  - make sure that the old server is stopped for good;
  - seed again each sequence that was made since, with --past or SET, or it starts at 1;
  - refill the filters, which answer "no" for what was added since;
  - stop the holders of locks, and the workers.
Links and jobs are as they were: newer ones are gone, and jobs that were done since run again.
`, plan.Taken.UTC().Format(time.RFC3339), plan.Now.Sub(plan.Taken).Round(time.Second), plan.FirstIDTime.UTC().Format(time.RFC3339), plan.Mark.Layout, r.Skip)
	for what, names := range map[string][]string{
		"The skip uses up these sequences, unless --past gives their values": plan.Exhausted,
		`These filters lived on other servers, and will answer "no"`:         plan.LostFilters,
	} {
		if len(names) > 0 {
			text += fmt.Sprintf("%s (%d in all): %.80q\n", what, len(names), names[:min(len(names), 20)])
		}
	}
	return text
}

func confirm(ctx context.Context, plan string, isConfirmed bool) error {
	if fmt.Print(plan); isConfirmed {
		return nil
	}
	fmt.Print("Type yes to go on: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of input is no yes.
		answers <- answer
	}()
	select {
	case answer := <-answers:
		if strings.EqualFold(strings.TrimSpace(answer), "yes") {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("it was not confirmed, by yes or --yes")
}
