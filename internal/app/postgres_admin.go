package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/engine/postgres"
	"github.com/nextid-project/nextid/internal/feature/job"
	"github.com/nextid-project/nextid/internal/feature/link"
)

const progressPeriod = 2 * time.Second

// withBinding works on a cluster's etcd, or on the folder of a single server that is stopped.
func (a *app) withBinding(ctx context.Context, work func(collection.Binding) error) error {
	if !isInCluster(a.config) {
		dir, err := a.openExistingFolder()
		if err != nil {
			return err
		}
		defer dir.Close()
		if err := member.RefuseFolder(ctx, dir.Engine); err != nil {
			return fmt.Errorf("cannot use %s: %w", a.config.Dir, err)
		}
		return work(bindingOf(dir.Engine, dir))
	}
	return withEtcd(ctx, a.config, func(options etcd.Options) error {
		e := etcd.Open(options, etcd.EngineOptions{Collections: collections})
		defer e.Close()
		config, exists, err := engine.Load[cluster.Config](ctx, e, cluster.ConfigKey)
		if err != nil || !exists {
			return cmp.Or(err, fmt.Errorf("etcd has no cluster under %s", options.Prefix))
		}
		layout := a.config.Generator.Layout
		if err := errors.Join(config.Suits(layout), config.Blockage()); err != nil {
			return err
		}
		binding := bindingOf(e, nil)
		binding.RaiseFormat = func(ctx context.Context) error {
			return member.RaiseFormat(ctx, e, layout, engine.SecondFormat)
		}
		return work(binding)
	})
}

// withDatabase works on PostgreSQL. Unlike a server, it fails at once if the database is down.
func (a *app) withDatabase(ctx context.Context, owner postgres.Owner, work func(*postgres.Engine) error) error {
	a.log = slog.New(slog.DiscardHandler) // The command's error says it all.
	// This clock takes its time from the database, so this machine's cannot move the servers' on.
	database, err := a.openDatabase(ctx, owner, clock.New(clock.Machine{}), nil, false)
	if err != nil {
		return err
	}
	defer database.Close()
	if err := database.Status(); err != nil {
		return err
	}
	return work(database)
}

func doNothing(*postgres.Engine) error { return nil }

// MoveToPostgres takes the links, jobs and schedules of a stopped server, or of a cluster, into PostgreSQL.
func MoveToPostgres(ctx context.Context, config *conf.Config, out io.Writer) error {
	a := newQuietApp(config)
	return a.withBinding(ctx, func(binding collection.Binding) error {
		move := &collection.Move{Binding: binding}
		err := a.withDatabase(ctx, move, func(database *postgres.Engine) error {
			return copyCollections(ctx, move, database, out)
		})
		if err == nil {
			move.IsCopied = true
			err = a.withDatabase(ctx, move, doNothing)
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "PostgreSQL has everything. Start each server with --postgres. Removing the old records...")
		if err := move.RemoveOld(ctx, job.UnmovedKey); err != nil {
			return fmt.Errorf("%w; run the command again to remove the rest", err)
		}
		fmt.Fprintln(out, "Done.")
		return nil
	})
}

func copyCollections(ctx context.Context, move *collection.Move, database *postgres.Engine, out io.Writer) error {
	if move.IsCopied {
		return nil
	}
	err := database.Clear(ctx)
	if err == nil {
		err = copyParts(ctx, move, database, "link", link.Parts, out)
	}
	if err == nil {
		err = copyParts(ctx, move, database, "job", job.Parts, out)
	}
	if err == nil {
		err = copyParts(ctx, move, database, "schedule", job.ScheduleParts, out)
	}
	if err != nil {
		return fmt.Errorf("%w; links and jobs are refused until this command has run to its end", err)
	}
	return nil
}

// copyParts calls each record that it counts a noun.
func copyParts(
	ctx context.Context, move *collection.Move, to engine.Engine, noun string, parts []collection.Part, out io.Writer,
) error {
	count, shownAt := 0, time.Now()
	for _, part := range parts {
		err := move.Copy(ctx, to, part, func(records int) {
			if part.IsCounted {
				count += records
			}
			if time.Since(shownAt) > progressPeriod {
				fmt.Fprintf(out, "%s so far...\n", command.Counted(count, noun, noun+"s"))
				shownAt = time.Now()
			}
		})
		if err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Copied %s.\n", command.Counted(count, noun, noun+"s"))
	return nil
}

// AdoptPostgres makes a database this server's or cluster's, and shuts its last owner out.
func AdoptPostgres(ctx context.Context, config *conf.Config, out io.Writer) error {
	a := newQuietApp(config)
	return a.withBinding(ctx, func(binding collection.Binding) error {
		if err := offline.ResumeClock(ctx, binding.Own, a.clock); err != nil {
			return err
		}
		if err := job.SkipTokens(ctx, binding.Own, restore.Raise{}.Token); err != nil {
			return err
		}
		if err := a.withDatabase(ctx, collection.Adoption{Binding: binding, Clock: a.clock}, doNothing); err != nil {
			return err
		}
		fmt.Fprintln(out, "The database is now this server's or cluster's. Its last owner can no longer use it.")
		return nil
	})
}
