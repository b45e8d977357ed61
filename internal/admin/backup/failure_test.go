package backup

import (
	"context"
	"errors"
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A client may ask again by itself after TRYAGAIN, and show only the last answer.
func TestBackupThatHasFailedKeepsItsCause(t *testing.T) {
	for name, cause := range map[string]error{
		"failed":   command.TryAgain.Errorf("reading: %w", syscall.EIO),
		"given up": errPaused,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := NewServer(func(context.Context, io.Writer) error { return nil })
				transfer, err := b.transferFor(t.Context(), 1, 0)
				testkit.Must(t, err)
				transfer.offset = pieceSize
				if !errors.Is(cause, errPaused) {
					transfer.end(cause)
				}
				time.Sleep(longestPause + time.Second)

				_, err = b.transferFor(t.Context(), 1, pieceSize)
				testkit.Is(t, err, cause)
				testkit.Equal(t, command.CodeOf(err), command.Generic)
				_, err = b.transferFor(t.Context(), 2, pieceSize)
				testkit.Is(t, err, errOutOfOrder)
			})
		})
	}
}
