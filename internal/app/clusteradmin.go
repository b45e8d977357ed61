package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/migrate"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// longestFilterMove ends a removal for which the other servers have no room.
const longestFilterMove = 10 * time.Minute

// withEtcd works on the etcd of a running cluster, of either kind.
func withEtcd(ctx context.Context, config *conf.Config, work func(etcd.Options) error) error {
	if hasBuiltInEtcd(config) {
		return withAdmin(ctx, config, func(admin *builtin.Admin) error { return work(admin.Etcd()) })
	}
	options, err := etcdOptions(config.Etcd)
	if err != nil {
		return err
	}
	return work(options)
}

func withAdmin(ctx context.Context, config *conf.Config, work func(*builtin.Admin) error) error {
	admin, err := builtin.Connect(ctx, builtInSettings(config))
	if err != nil {
		return err
	}
	defer admin.Close()
	return work(admin)
}

// MoveFromEtcd copies a stopped cluster from --etcd into the one of --cluster.
func MoveFromEtcd(ctx context.Context, config *conf.Config, out io.Writer) error {
	from, err := etcdOptions(config.Etcd)
	if err != nil {
		return err
	}
	return withEtcd(ctx, config, func(to etcd.Options) error {
		records, err := migrate.Relocate(ctx, from, to, config.Generator.Layout)
		if err == nil {
			fmt.Fprintf(out, "Moved %s. "+
				"The servers that were waiting now go on, and the old etcd takes no more servers.\n",
				command.Counted(records, "record", "records"))
		}
		return err
	})
}

// RebuildCluster makes a stopped server's data folder the whole of its cluster, and repairs that.
func RebuildCluster(ctx context.Context, config *conf.Config, raise restore.Raise, force bool, out io.Writer) error {
	a := newQuietApp(config)
	dir, err := a.openExistingFolder()
	if err != nil {
		return err
	}
	defer dir.Close()
	checkpoint, _, err := member.LoadCheckpoint(ctx, dir.Engine)
	if err != nil {
		return err
	}
	// Under another prefix, the repair would miss the cluster's high-water marks.
	if checkpoint.Prefix != "" && checkpoint.Prefix != config.Etcd.Prefix {
		return fmt.Errorf("the data folder's cluster has --etcd-prefix %s, so give that; nothing was changed",
			checkpoint.Prefix)
	}
	err = builtin.Rebuild(ctx, a.builtInOptions(dir), func(options etcd.Options) error {
		err := repair(ctx, config, options, raise, force, out)
		if refusal, isRefused := errors.AsType[restore.Refusal](err); isRefused {
			return refusal.Cause // The folder has been changed by now.
		}
		return err
	})
	if err == nil {
		fmt.Fprintln(out, "Rebuilt the cluster. Start this server as before, and the others will join it.")
	}
	return err
}

// RemoveServer retires a server of a cluster that runs its own etcd.
// With force, it leaves the filters that cannot be moved.
func RemoveServer(ctx context.Context, config *conf.Config, address string, force bool, out io.Writer) error {
	return withAdmin(ctx, config, func(admin *builtin.Admin) error {
		err := admin.Remove(ctx, address, func(folder uuid.UUID) error {
			fmt.Fprintf(out, "Moving the filters off %s.\n", address)
			err := moveFiltersOff(ctx, admin.Etcd(), folder)
			switch {
			case !errors.Is(err, filterowner.ErrOnlyCopy):
				return err
			case !force:
				return fmt.Errorf("%w; start a server that has it, or DEL it, or to give it up, add --force", err)
			}
			fmt.Fprintf(out, "Going on, although %v.\n", err)
			return nil
		})
		if err == nil {
			fmt.Fprintf(out, "Removed %s. If it is running, it now stops.\n", address)
		}
		return err
	})
}

func moveFiltersOff(ctx context.Context, options etcd.Options, folder uuid.UUID) error {
	ctx, cancel := context.WithTimeout(ctx, longestFilterMove)
	defer cancel()
	return withEngine(options, func(e engine.Engine) error { return filterowner.MoveOff(ctx, e, folder) })
}

// withEngine works on an engine of its own in etcd, and closes it afterwards.
func withEngine(options etcd.Options, work func(engine.Engine) error) error {
	e := etcd.Open(options, etcd.EngineOptions{})
	defer e.Close()
	return work(e)
}

func repair(
	ctx context.Context, config *conf.Config, options etcd.Options, raise restore.Raise, force bool, out io.Writer,
) error {
	r := restore.Repair{
		Generator: config.Generator, Raise: raise, Collections: collections,
		RaiseMore: skipAhead(raise.Token, 0), Force: force,
	}
	minID, sequences, err := r.Run(ctx, options)
	if err != nil {
		return err
	}
	parts, err := config.Generator.Layout.Decode(minID)
	fmt.Fprintf(out, "Repaired the cluster. New IDs are above %d, which is dated %s, and %s raised.\n",
		minID, parts.Time.Format(time.RFC3339),
		command.Counted(sequences, "sequence was", "sequences were"))
	fmt.Fprintln(out, "Any series was raised too, and any ledger waits for SERIES.SKIP and SERIES.RESUME.")
	return err
}
