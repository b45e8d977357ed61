package filterowner

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestOnlyAStartRemovesWhatACrashLeft(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		disk := b.disk.AfterPowerCut(0, 1)
		s, unfinished := store{options: wal.Options{FS: disk, Dir: "/filters", Logger: testkit.Quiet}}, uuid.New()
		testkit.Must(t, errors.Join(
			disk.MkdirAll(s.dirOf(unfinished), 0o700), s.createEmpty(s.dirOf(a.owner.Folder), "000009.snapshot.new")))
		before := disk.String()
		testkit.Must(t, errors.Join(wal.Check(s.options), Check(s.options)))
		if wal.Check(s.optionsOf(uuid.New())) == nil {
			t.Error("a folder that is missing passes the check")
		}
		testkit.Equal(t, disk.String(), before)

		b.kill()
		b.startOn(b.owner.Folder, disk)
		testkit.Equal(t, strings.Contains(disk.String(), unfinished.String()), false)
	})
}
