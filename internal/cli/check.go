package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/admin/backup"
	"github.com/nextid-project/nextid/internal/app"
)

var checkCommand = subcommand{
	name: "check", summary: "verify a backup, or a stopped server's data folder", takesSettings: true,
	usage: `Reads all of a backup or of a data folder, and exits 0 if it is whole.

Usage:
  nextid check FILE
  nextid check FOLDER
  nextid check [settings]    the folder that the server's settings name

A folder's server must be stopped. The check finishes any recovery from a crash, as a start would,
but leaves the files of a cluster's filters as they are.
`,
	declare: func(*pflag.FlagSet) action { return check },
}

func check(ctx context.Context, line commandLine) (err error) {
	if len(line.args) > 1 {
		return usageErrorf("expected one FILE or FOLDER")
	}
	path := line.config.Dir
	if len(line.args) == 1 {
		path = line.args[0]
	}
	var description string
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
