package backup

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestUnreadBackupIsGivenUpAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended error
		b := NewServer(func(_ context.Context, w io.Writer) error {
			_, ended = w.Write([]byte("x"))
			return ended
		})
		if _, err := b.transferFor(t.Context(), 1, 0); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute - time.Millisecond)
		if _, err := b.transferFor(t.Context(), 2, 0); !errors.Is(err, errBusy) {
			t.Errorf("just inside, another client got %v", err)
		}
		time.Sleep(2 * time.Millisecond)
		synctest.Wait()
		if !errors.Is(ended, errPaused) {
			t.Errorf("just outside, the writer got %v", ended)
		}
	})
}
