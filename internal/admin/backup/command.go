package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const (
	pieceSize = 1 << 20
	// A backup holds old data in place, so one that is not being read is given up.
	longestPause = time.Minute
)

var (
	errBusy       = command.TryAgain.Errorf("another backup is being taken")
	errOutOfOrder = command.Errorf("this connection has no backup at that offset; start again from 0")
	errPaused     = errors.New("the backup was not read for a minute")
)

// A Server makes one backup at a time.
type Server struct {
	write   func(context.Context, io.Writer) error
	writers sync.WaitGroup

	mu      sync.Mutex
	current *transfer
}

// A transfer is a backup on its way to one connection.
type transfer struct {
	client uint64
	offset int64
	pipe   *io.PipeReader
	ctx    context.Context
	end    context.CancelCauseFunc
	pause  *time.Timer
}

// failure is why the transfer has ended before its time, or nil.
func (t *transfer) failure() error {
	if cause := context.Cause(t.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

// NewServer takes the function that writes a whole backup.
func NewServer(write func(context.Context, io.Writer) error) *Server { return &Server{write: write} }

// Close waits for a backup to notice that its connection has gone.
func (b *Server) Close() error {
	b.writers.Wait()
	return nil
}

var offsetArg = &command.Arg{Name: "offset", Kind: command.Integer, Max: math.MaxInt64}

// Family describes the command.
func (b *Server) Family() command.Family {
	return command.Family{
		Group: "backup",
		Title: "Backups",
		Specs: []command.Spec{{
			Name:    "BACKUP",
			Summary: "Gives the next bytes of a backup, or null at its end.",
			Details: "Offset 0 starts one, and each later offset must be the number of bytes read so far, " +
				"on the same connection. `nextid backup` uses it: see [Backups](backups.md).",
			Args:   []*command.Arg{offsetArg},
			Flags:  command.NoMulti,
			Access: command.In(category.Operator).NeedsAllKeys(command.ToRead),
			Run:    b.read,
		}},
	}
}

func (b *Server) read(call *command.Call) error {
	connection, err := call.Block()
	if err == nil {
		err = call.Reserve(command.BulkSize(pieceSize))
	}
	if err != nil {
		return err
	}
	t, err := b.transferFor(connection, call.ID(), call.Int(offsetArg))
	if err != nil {
		return err
	}
	t.pause.Stop()
	var piece bytes.Buffer
	size, err := piece.ReadFrom(io.LimitReader(t.pipe, pieceSize))
	t.offset += size
	if err == nil && size > 0 {
		t.pause.Reset(longestPause)
		call.Reply.Bytes(piece.Bytes())
		return nil
	}
	call.Reply.Null()
	t.end(err)
	return err
}

func (b *Server) transferFor(connection context.Context, client uint64, offset int64) (*transfer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.current
	isOpen := t != nil && t.ctx.Err() == nil
	switch {
	case isOpen && t.client == client && t.offset == offset:
		return t, nil
	case offset != 0 && t != nil && t.client == client && t.failure() != nil:
		// It is ERR, whatever the cause's code, as only a new backup can succeed.
		return nil, command.Errorf("the backup has failed: %w; start again from 0", t.failure())
	case offset != 0:
		return nil, errOutOfOrder
	case isOpen && t.client != client:
		return nil, errBusy
	case isOpen:
		t.end(nil)
	}
	b.current = b.start(connection, client)
	return b.current, nil
}

func (b *Server) start(connection context.Context, client uint64) *transfer {
	reader, writer := io.Pipe()
	ctx, end := context.WithCancelCause(connection)
	context.AfterFunc(ctx, func() { reader.CloseWithError(context.Cause(ctx)) })
	b.writers.Go(func() { writer.CloseWithError(b.write(ctx, writer)) })
	pause := time.AfterFunc(longestPause, func() { end(errPaused) })
	return &transfer{client: client, pipe: reader, ctx: ctx, end: end, pause: pause}
}
