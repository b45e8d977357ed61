package app

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestBackupFromAFullDiskRestores(t *testing.T) {
	disk := testkit.NewDisk()
	_, c := startApp(t, disk)
	c.Script("SET kept 1 -> +OK\nBF.ADD filter x -> :1")
	disk.Full.Store(true)
	c.Script("SET unsynced 1 -> -UNCERTAIN…")
	var file bytes.Buffer
	for {
		piece := c.Do("BACKUP", strconv.Itoa(file.Len()))
		if piece.Kind != '$' || piece.Text == "-1" {
			break
		}
		file.WriteString(piece.Text)
	}
	disk.Full.Store(false)

	config := &conf.Config{Dir: t.TempDir()}
	r := restore.Restore{Margin: time.Second, Confirm: func(restore.Plan) error { return nil }}
	testkit.Must(t, Restore(t.Context(), config, r, &file))
	_, c = startApp(t, vfs.Default, "--dir", config.Dir)
	c.Script("GET kept -> $1\nBF.EXISTS filter x -> :1\nEXISTS unsynced -> :0")
}
