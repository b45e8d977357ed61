package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/engine"
)

// mostNamed bounds how many filters the status names.
const mostNamed = 20

// A clusterStatus is what etcd says of the servers, by data folder.
type clusterStatus struct {
	running map[uuid.UUID]member.Node
	// owned and copied count filters. They are nil if etcd could not be read.
	owned, copied map[uuid.UUID]int
	// Of all the filters, uncopied are on one running server, and those named in unavailable on none.
	filters, uncopied int
	unavailable       []string
}

// ShowCluster prints a line for each server. It fails if the cluster cannot serve.
func ShowCluster(ctx context.Context, config *conf.Config, out io.Writer) error {
	return withAdmin(ctx, config, func(admin *builtin.Admin) error {
		var status clusterStatus
		servers, err := admin.Servers(ctx)
		if err == nil {
			err = withEngine(admin.Etcd(), func(e engine.Engine) error { return status.read(ctx, e, servers) })
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "SERVER\tROLE\tSTATE\tVERSION\tETCD\tNODE ID\tCLIENTS\tFILTERS\tCOPIES\tSPACE")
		for _, s := range servers {
			fmt.Fprintln(table, status.line(s))
		}
		status.describeFilters(table)
		return cmp.Or(table.Flush(), err)
	})
}

func (c *clusterStatus) read(ctx context.Context, e engine.Engine, servers []builtin.Server) (err error) {
	c.running, err = member.Running(ctx, e)
	if err != nil {
		return err
	}
	placements, err := filterowner.Placements(ctx, e)
	if err != nil {
		return err
	}
	c.count(placements, servers)
	config, _, err := engine.Load[cluster.Config](ctx, e, cluster.ConfigKey)
	return cmp.Or(err, config.Blockage())
}

// count takes a server for running only if it answers, since one that has just died still has its lease.
func (c *clusterStatus) count(placements []filterowner.Placement, servers []builtin.Server) {
	isRunning := map[uuid.UUID]bool{}
	for _, s := range servers {
		_, hasLease := c.running[s.Folder]
		isRunning[s.Folder] = hasLease && s.Version != ""
	}
	c.owned, c.copied, c.filters = map[uuid.UUID]int{}, map[uuid.UUID]int{}, len(placements)
	for _, p := range placements {
		running := 0
		for _, folder := range p.InSync {
			if folder == p.Owner {
				c.owned[folder]++
			} else {
				c.copied[folder]++
			}
			if isRunning[folder] {
				running++
			}
		}
		switch running {
		case 0:
			c.unavailable = append(c.unavailable, p.Name)
		case 1:
			c.uncopied++
		}
	}
}

func (c *clusterStatus) describeFilters(out io.Writer) {
	if c.filters > 0 {
		fmt.Fprintf(out, "\nFilters: %d in all, %d on only one running server, and %d on none.\n",
			c.filters, c.uncopied, len(c.unavailable))
	}
	if len(c.unavailable) == 0 {
		return
	}
	fmt.Fprintln(out, "These answer TRYAGAIN until a server that has them is back, or you DEL them:")
	for _, name := range c.unavailable[:min(len(c.unavailable), mostNamed)] {
		fmt.Fprintf(out, "  %.200q\n", name)
	}
	if len(c.unavailable) > mostNamed {
		fmt.Fprintf(out, "  and %d more\n", len(c.unavailable)-mostNamed)
	}
}

func (c *clusterStatus) line(s builtin.Server) string {
	state, nodeID, filters, space := "up", "-", "-\t-", "-"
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
	if c.owned != nil {
		filters = fmt.Sprintf("%d\t%d", c.owned[s.Folder], c.copied[s.Folder])
	}
	if u := s.Usage; u.Quota > 0 {
		space = humanize.IBytes(uint64(u.InUse)) + " of " + humanize.IBytes(uint64(u.Quota))
	}
	return strings.Join([]string{
		s.Address, string(s.Role), state, cmp.Or(s.Version, "-"), cmp.Or(s.EtcdVersion, "-"),
		nodeID, cmp.Or(node.Address, "-"), filters, space,
	}, "\t")
}
