package builtin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	maintenancePeriod = time.Second
	// filesPeriod is how often the other members' files are looked at, while the leader's own has room.
	filesPeriod = 10 * time.Second
	// tidyPeriod is the least time between two defragmentations of a member that is not short of room.
	tidyPeriod = time.Hour
	// longWork bounds a compaction or a defragmentation.
	longWork = 5 * time.Minute
)

// A maintainer compacts etcd, defragments its members and clears its alarm. Only the leader's server runs one.
type maintainer struct {
	*Node
	history      history
	filesSeen    time.Time
	defragmented map[string]time.Time
}

func (n *Node) maintain(ctx context.Context) {
	m := &maintainer{Node: n, defragmented: map[string]time.Time{}}
	for syncx.Sleep(ctx, maintenancePeriod) {
		if report := n.report(); !report.Leads || !report.Serves {
			m.history = history{}
			continue
		}
		if err := m.round(ctx); err != nil && ctx.Err() == nil {
			n.Logger.Warn("etcd's maintenance has failed, and will be tried again", "error", err)
		}
	}
}

func (m *maintainer) round(ctx context.Context) error {
	status := statusesOf(ctx, m.roster, []string{m.Address})[m.Address]
	if status == nil { // The supervisor reports a child that has ended.
		return nil
	}
	usage := etcd.UsageOf(status)
	if revision := m.history.due(time.Now(), status.Header.Revision, usage); revision != 0 {
		began := time.Now()
		err := m.work(ctx, m.Address, func(ctx context.Context, conn *etcd.Conn) error {
			_, err := conn.Compact(ctx, revision, clientv3.WithCompactPhysical())
			return err
		})
		if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return fmt.Errorf("compacting: %w", err)
		}
		m.history.compacted(began, time.Now(), usage)
	}
	if !usage.HasAlarm && !isCramped(usage) && time.Since(m.filesSeen) < filesPeriod {
		return nil
	}
	m.filesSeen = time.Now()
	return m.tendFiles(ctx, usage)
}

// isCramped reports whether a member's file nears the size at which writes are refused.
func isCramped(u etcd.Usage) bool { return u.Size > u.Quota*7/10 }

// needsDefragmenting is true if that would free much, and either room is short or it has not been done lately.
func needsDefragmenting(u etcd.Usage, sinceLast time.Duration) bool {
	free := u.Size - u.InUse
	return free > u.Quota/16 && (isCramped(u) || free > u.Size/2 && sinceLast > tidyPeriod)
}

// tendFiles defragments at most one member, which pauses meanwhile. So it waits until all the voters are there, unless
// writes have stopped anyway.
func (m *maintainer) tendFiles(ctx context.Context, own etcd.Usage) error {
	voters := m.current().Voters
	statuses := statusesOf(ctx, m.roster, voters)
	if len(statuses) < len(voters) && own.Refusal() == nil {
		return nil
	}
	var successor *pb.StatusResponse
	hasRoom := true
	for address, status := range statuses {
		usage := etcd.UsageOf(status)
		hasRoom = hasRoom && usage.Size < usage.Quota*19/20
		if address == m.Address {
			continue
		}
		if needsDefragmenting(usage, time.Since(m.defragmented[address])) {
			return m.defragment(ctx, address, usage)
		}
		successor = status
	}
	switch isDue := needsDefragmenting(own, time.Since(m.defragmented[m.Address])); {
	case isDue && successor != nil: // A leader that pauses stops all writes, so the next one does it.
		return m.work(ctx, m.Address, moveLeadTo(successor))
	case isDue:
		return m.defragment(ctx, m.Address, own)
	case own.HasAlarm && hasRoom:
		m.Logger.Info("etcd has room again; clearing its alarm")
		return m.work(ctx, m.Address, disarm)
	}
	return nil
}

func (m *maintainer) defragment(ctx context.Context, address string, usage etcd.Usage) error {
	m.Logger.Info("defragmenting a member of etcd", "member", address, "size", usage.Size, "in_use", usage.InUse)
	m.defragmented[address], m.filesSeen = time.Now(), time.Time{}
	return m.work(ctx, address, func(ctx context.Context, conn *etcd.Conn) error {
		_, err := conn.Maintenance.Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

// disarm clears only the alarms about space. One about corruption is for an operator.
func disarm(ctx context.Context, conn *etcd.Conn) error {
	list := &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE}
	raised, err := conn.Maintenance.Alarm(ctx, list)
	for _, alarm := range raised.GetAlarms() {
		request := &pb.AlarmRequest{
			Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: pb.AlarmType_NOSPACE,
		}
		_, failure := conn.Maintenance.Alarm(ctx, request)
		err = errors.Join(err, failure)
	}
	return err
}

func (m *maintainer) work(ctx context.Context, address string, call func(context.Context, *etcd.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, longWork)
	defer cancel()
	return m.roster.Ask(ctx, address, call)
}

// statusesOf asks the members at once, and returns the statuses of those that answer, by address.
func statusesOf(ctx context.Context, client *etcd.Client, addresses []string) map[string]*pb.StatusResponse {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	answers := make([]*pb.StatusResponse, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			_ = client.Ask(ctx, address, func(ctx context.Context, conn *etcd.Conn) (err error) {
				answers[i], err = conn.Maintenance.Status(ctx, &pb.StatusRequest{})
				return err
			})
		})
	}
	asking.Wait()
	statuses := map[string]*pb.StatusResponse{}
	for i, status := range answers {
		if status != nil {
			statuses[addresses[i]] = status
		}
	}
	return statuses
}
