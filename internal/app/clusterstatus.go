package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// A clusterStatus is what etcd says of the servers, by data folder.
type clusterStatus struct {
	running map[uuid.UUID]member.Node
}

// ShowCluster prints a line for each server. It fails if the cluster cannot serve.
func ShowCluster(ctx context.Context, config *conf.Config, out io.Writer) error {
	return withAdmin(ctx, config, func(admin *builtin.Admin) error {
		var status clusterStatus
		servers, err := admin.Servers(ctx)
		if err == nil {
			err = status.read(ctx, admin.Etcd())
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "SERVER\tROLE\tSTATE\tVERSION\tETCD\tNODE ID\tCLIENTS\tSPACE")
		for _, s := range servers {
			fmt.Fprintln(table, status.line(s))
		}
		return cmp.Or(table.Flush(), err)
	})
}

func (c *clusterStatus) read(ctx context.Context, options etcd.Options) (err error) {
	client := etcd.NewClient(options)
	defer client.Close()
	e := etcd.New(client, etcd.EngineOptions{})
	defer e.Close()
	c.running, err = member.Running(ctx, e)
	if err != nil {
		return err
	}
	config, _, err := engine.Load[cluster.Config](ctx, e, cluster.ConfigKey)
	return cmp.Or(err, config.Blockage())
}

func (c *clusterStatus) line(s builtin.Server) string {
	state, nodeID, space := "up", "-", "-"
	node, isRunning := c.running[s.Folder]
	switch {
	case s.Version == "":
		state = "down"
	case !isRunning:
		state = "waiting"
	case s.Role == builtin.Voter && s.EtcdVersion == "":
		state = "etcd-down"
	case s.Usage.Refusal() != nil:
		state = "full"
	}
	if isRunning {
		nodeID = strconv.FormatInt(node.ID, 10)
	}
	if u := s.Usage; u.Quota > 0 {
		space = humanize.IBytes(uint64(u.InUse)) + " of " + humanize.IBytes(uint64(u.Quota))
	}
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s",
		s.Address, s.Role, state, cmp.Or(s.Version, "-"), cmp.Or(s.EtcdVersion, "-"), nodeID, cmp.Or(node.Address, "-"), space)
}
