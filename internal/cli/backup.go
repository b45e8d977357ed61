package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/backup"
	"github.com/nextid-project/nextid/internal/app"
)

var backupCommand = subcommand{
	name: "backup", summary: "copy a running server to a file",
	usage: `Takes a consistent, checksummed copy of a running server, filters included.

Usage:
  nextid backup FILE [flags]
  nextid backup FILE --dir FOLDER    from a data folder that no server is using

The file appears only once it is whole. Give - for standard output. From a server
of a cluster, it has all that etcd holds, and all the filters. It does not have
what is in PostgreSQL.
`,
	declare: func(flags *pflag.FlagSet) action {
		server := serverFlags(flags)
		dir := flags.String("dir", "", "in place of --server, a stopped server's data folder "+
			"or a writable copy of a snapshot; it is recovered as at a start")
		return func(ctx context.Context, line commandLine) error {
			if len(line.args) != 1 || *dir != "" && flags.Changed("server") {
				return usageErrorf("expected a FILE, and either --server or --dir")
			}
			save := func(source io.Reader) error { return saveBackup(line.args[0], source) }
			if *dir != "" {
				return backUpFolder(ctx, *dir, save)
			}
			client, err := server.connect(ctx)
			if err != nil {
				return err
			}
			defer client.Close()
			conn := client.Conn()
			defer conn.Close()
			return save(&backupSource{ctx: ctx, conn: conn})
		}
	},
}

func saveBackup(path string, source io.Reader) error {
	var description string
	err := writeFile(path, func(file io.Writer) (err error) {
		description, err = backup.Verify(io.TeeReader(source, io.MultiWriter(file, newProgress(0, "bytes"))))
		return err
	})
	if err == nil {
		fmt.Fprintf(os.Stderr, "Backed up %s.\n", description)
	}
	return err
}

func backUpFolder(ctx context.Context, dir string, save func(io.Reader) error) error {
	reader, writer := io.Pipe()
	var writing sync.WaitGroup
	defer writing.Wait()
	defer reader.Close()
	writing.Go(func() { writer.CloseWithError(app.BackUpFolder(ctx, &conf.Config{Dir: dir}, writer)) })
	return save(reader)
}

// A backupSource reads a backup from a server, a piece at a time.
type backupSource struct {
	ctx    context.Context
	conn   *redis.Conn
	offset int
	piece  string
}

func (s *backupSource) Read(buffer []byte) (n int, err error) {
	if s.piece == "" {
		s.piece, err = s.conn.Do(s.ctx, "BACKUP", s.offset).Text()
		s.offset += len(s.piece)
		switch {
		case errors.Is(err, redis.Nil):
			err = io.EOF
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
			// The end of the connection must not pass for the end of the file.
			err = fmt.Errorf("the server closed the connection after %d bytes of the backup; see its log", s.offset)
		}
	}
	n = copy(buffer, s.piece)
	s.piece = s.piece[n:]
	return n, err
}
