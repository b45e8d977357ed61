package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/app"
)

var restoreCommand = subcommand{
	name: "restore", summary: "make a new data folder from a backup", takesSettings: true,
	usage: `Makes a new data folder from a backup. A backup is old, so IDs, sequences and tokens
are moved past what may have been issued since, by margins that you confirm.

Usage:
  nextid restore FILE --skip N [--past NAME=VALUE]... [--min-id ID] [--yes] [settings]

Give it the server's --dir, or a --config that names no cluster. --min-id is the largest
ID in use, if you know it.
`,
	declare: func(flags *pflag.FlagSet) action {
		readRaise := raiseFlags(flags)
		margin := flags.Duration("margin", time.Minute,
			"more than the old server's clock can have been ahead of this one's; new IDs are dated as far ahead")
		yes := flags.Bool("yes", false, "do not ask")
		force := flags.Bool("force", false,
			"with --yes, go on even if a sequence would be used up, or IDs dated over a day ahead")
		return func(ctx context.Context, line commandLine) error {
			raise, err := readRaise()
			switch {
			case len(line.args) != 1 || *margin < 0:
				return usageErrorf("expected a FILE, and a --margin that is not negative")
			case err != nil:
				return err
			case line.args[0] == standardStream && !*yes:
				return usageErrorf("a backup on standard input needs --yes")
			case len(line.config.Etcd.Endpoints)+len(line.config.Cluster.List) > 0:
				return usageErrorf("a restore makes a single server's folder, so leave --etcd out, " +
					"and --cluster too; `nextid cluster move` then takes that into a cluster")
			}
			r := restore.Restore{Raise: raise, Margin: *margin, MinID: line.config.Generator.MinID}
			r.Confirm = func(plan restore.Plan) error {
				describePlan(plan, r)
				switch {
				case !*yes:
					return askToGoOn(ctx)
				case plan.LooksMistaken() && !*force:
					return objectionTo(plan)
				}
				return nil
			}
			err = readFile(line.args[0], func(file io.Reader) error { return app.Restore(ctx, line.config, r, file) })
			if err != nil {
				return fmt.Errorf("%w; nothing was restored", err)
			}
			fmt.Printf("Restored into %s.\n", line.config.Dir)
			return nil
		}
	},
}

// objectionTo is for a plan that looks mistaken. It offers the likely correction before --force.
func objectionTo(plan restore.Plan) error {
	switch {
	case len(plan.Series.Exhausted) > 0:
		return errors.New("the skip would use up a series; give that a smaller one with --series-skip name=n, " +
			"or if all of the above is right, add --force")
	case len(plan.Exhausted) > 0:
		return errors.New("the skip would use up a sequence; give its highest value with --past name=value, " +
			"or if all of the above is right, add --force")
	}
	return errors.New("that would date IDs over a day ahead for good; check --margin and --min-id, " +
		"or if all of the above is right, add --force")
}

func describePlan(plan restore.Plan, r restore.Restore) {
	fmt.Printf(`The backup was taken at %s, which is %v ago. This restore will:
  - date new IDs from %s, with layout %s;
  - make each sequence skip %d values, and remove its TTL if it has one;
  - make the counts of series skip as many, whether or not the backup has their dates and scopes;
  - raise the tokens of locks and jobs, and pass over schedules' ticks until %v from now.
It cannot know what else has happened since.
  - The old server must be stopped already, and for good. This one may take over its --node-id.
  - A key that has become a sequence since would repeat its values. Give its highest value with --past.
  - Any series may have been made since. So SERIES.CREATE makes a new one skip too, unless it has LOST 0.
  - Refill the filters, which answer "no" for what was added since.
  - Stop the holders of locks, and the workers.
  - Newer links and jobs are gone, and jobs that were done since run again.
`, plan.Taken.UTC().Format(time.RFC3339), plan.Now.Sub(plan.Taken).Round(time.Second),
		plan.FirstIDTime.UTC().Format(time.RFC3339), plan.Mark.Layout, r.Skip, r.Margin)
	if plan.Node != nil {
		fmt.Printf("The old server had --node-id %d.\n", *plan.Node)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Past)) {
		fmt.Printf("The sequence %.80q goes past %d, in place of the skip.\n", name, r.Past[name])
	}
	for _, name := range slices.Sorted(maps.Keys(r.SeriesSkips)) {
		fmt.Printf("The series %.80q skips %d, in place of that.\n", name, r.SeriesSkips[name])
	}
	list := func(what string, names []string) {
		if len(names) > 0 {
			fmt.Printf("%s (%d in all): %.80q\n", what, len(names), names[:min(len(names), 20)])
		}
	}
	list(`The backup lacks these filters, which will answer "no"`, plan.LostFilters)
	list("These ledgers give no numbers until SERIES.SKIP and SERIES.RESUME say where they had got to",
		plan.Series.Suspended)
	list("The skip uses up the present counts of these series, unless --series-skip gives a smaller one",
		plan.Series.Exhausted)
	list("The skip uses up these sequences, unless --past gives their values", plan.Exhausted)
}

func askToGoOn(ctx context.Context) error {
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
