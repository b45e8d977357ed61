package builtin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/transport"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// An Admin works on a running cluster from outside, with only its Settings.
type Admin struct {
	Settings
	key    *transport.Key
	state  state
	roster *etcd.Client
}

// Connect returns an Admin, if at least one server of the list answers. Call Close when done.
func Connect(ctx context.Context, settings Settings) (*Admin, error) {
	key, err := transport.NewKey(settings.Secret)
	if err != nil {
		return nil, err
	}
	answers := survey(ctx, key, "", settings.List)
	f := hello{List: settings.List, Prefix: settings.Prefix}.judge(answers)
	if len(f.latest.Lineage) == 0 {
		return nil, errors.Join(errors.New("no server in the list is in a cluster"), f.waitingFor())
	}
	a := &Admin{Settings: settings, key: key, state: f.latest}
	a.roster = etcd.NewClient(a.etcdOptions(rosterPrefix))
	return a, nil
}

// Close ends the connections.
func (a *Admin) Close() error { return a.roster.Close() }

// Etcd says how to reach the cluster's etcd.
func (a *Admin) Etcd() etcd.Options { return a.etcdOptions(a.Prefix) }

func (a *Admin) etcdOptions(prefix string) etcd.Options {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return a.key.Dial(ctx, address, a.state.Lineage.name(), transport.Etcd)
	}
	return etcd.Options{Endpoints: a.state.Voters, Prefix: prefix, Dial: dial}
}

// A Server is one of the cluster's, running or not.
type Server struct {
	Address string
	Folder  uuid.UUID
	Role    Role
	// Version is empty if the server does not answer, and EtcdVersion if its member does not.
	Version, EtcdVersion string
	Usage                etcd.Usage
}

// Servers lists the cluster's servers by address. Without a majority it fails, but still gives what
// the servers themselves say.
func (a *Admin) Servers(ctx context.Context) (servers []Server, err error) {
	v, err := readView(ctx, a.roster)
	addresses, voters := union(v.enrolled(), v.voters()), v.voters()
	if err != nil {
		addresses, voters = union(a.state.Servers, a.state.Voters), a.state.Voters
		err = errors.New("no majority of the voters is there; " +
			"start them, or if they are lost for good, see `nextid cluster rebuild`")
	}
	statuses := statusesOf(ctx, a.roster, voters)
	for _, answer := range survey(ctx, a.key, "", addresses) {
		folder := v.servers[answer.asked].Value.Folder
		s := Server{Address: answer.asked, Folder: folder, Role: NonVoter, Version: answer.Version}
		status := statuses[s.Address]
		if status != nil {
			s.EtcdVersion, s.Usage = status.Version, etcd.UsageOf(status)
		}
		switch {
		case status != nil && status.Leader == status.Header.MemberId:
			s.Role = Leader
		case slices.Contains(voters, s.Address):
			s.Role = Voter
		case v.memberAt(s.Address) != nil:
			s.Role = Learner
		}
		servers = append(servers, s)
	}
	return servers, err
}

// Remove retires the server at an address, once prepare has succeeded for its data folder. It may be run again.
func (a *Admin) Remove(ctx context.Context, address string, prepare func(folder uuid.UUID) error) error {
	v, err := a.checkRemoval(ctx, address)
	if err != nil {
		return err
	}
	folder := v.servers[address].Value.Folder
	if err := prepare(folder); err != nil {
		return err
	}
	v.passLead(ctx, a.roster, address)
	v, err = a.checkRemoval(ctx, address) // prepare may have taken a long time.
	if err != nil {
		return err
	}
	if v.servers[address].Value.Folder != folder {
		return fmt.Errorf("a server with another data folder has just joined at %s", address)
	}
	if err := v.enrol(ctx, a.roster, address, enrolment{Folder: folder, IsRemoved: true}); err != nil {
		return err
	}
	for member := v.memberAt(address); member != nil; member = v.memberAt(address) {
		failure := v.removeMember(ctx, member) // It may have worked all the same, or the server may have done it.
		v, err = readView(ctx, a.roster)
		if err != nil || failure != nil && v.memberAt(address) != nil {
			return fmt.Errorf("%w; run the command again to finish", errors.Join(failure, err))
		}
	}
	return nil
}

// checkRemoval refuses a removal after which the voters that are running would be no majority.
func (a *Admin) checkRemoval(ctx context.Context, address string) (view, error) {
	v, err := readView(ctx, a.roster)
	if err != nil {
		return v, fmt.Errorf("a removal needs a majority of the voters: %w", err)
	}
	if !v.servers[address].Exists() {
		return v, fmt.Errorf("the cluster has no server at %s; it has %s", address, strings.Join(v.enrolled(), ", "))
	}
	rest := slices.DeleteFunc(v.voters(), func(voter string) bool { return voter == address })
	if running := len(statusesOf(ctx, a.roster, rest)); running <= len(rest)/2 {
		return v, fmt.Errorf("without %s, only %d of %d voters would be running, which is no majority; "+
			"start or remove those that are down first", address, running, len(rest))
	}
	return v, nil
}
