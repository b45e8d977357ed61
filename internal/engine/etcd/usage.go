package etcd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const largestMetricsPage = 8 << 20

// Usage is how much of its quota a member of etcd has used, for all its clients.
type Usage struct {
	// Size is that of its file, which only defragmenting shrinks. InUse is the part that holds data and history.
	Size, InUse int64
	// Quota is 0 if it is not known.
	Quota int64
	// HasAlarm says that the quota was reached, after which etcd takes no writes until the alarm is disarmed.
	HasAlarm bool
}

// UsageOf reads a member's status.
func UsageOf(status *pb.StatusResponse) Usage {
	isAlarm := func(text string) bool { return strings.Contains(text, pb.AlarmType_NOSPACE.String()) }
	return Usage{
		Size: status.GetDbSize(), InUse: status.GetDbSizeInUse(), Quota: status.GetDbSizeQuota(),
		HasAlarm: slices.ContainsFunc(status.GetErrors(), isAlarm),
	}
}

// usage asks the member in use. A failure is no reason to leave that member.
func (c *Client) usage(ctx context.Context) (u Usage, err error) {
	err = c.Ask(ctx, c.turn.Load().member, func(ctx context.Context, conn *Conn) error {
		status, err := conn.Maintenance.Status(ctx, &pb.StatusRequest{})
		u = UsageOf(status)
		return err
	})
	return u, err
}

// usageFromMetrics is for an etcd whose status lacks the quota, as before 3.6, or is only for its root user.
func (c *Client) usageFromMetrics(ctx context.Context) (u Usage, err error) {
	scheme := "http://"
	if c.options.TLS != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+c.turn.Load().member+"/metrics", nil)
	if err != nil {
		return u, err
	}
	// A bare Transport follows neither a proxy nor a redirect.
	transport := &http.Transport{TLSClientConfig: c.options.TLS.Clone(), DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return u, err
	}
	defer response.Body.Close()
	wanted := map[string]*int64{
		"etcd_mvcc_db_total_size_in_bytes":        &u.Size,
		"etcd_mvcc_db_total_size_in_use_in_bytes": &u.InUse,
		"etcd_server_quota_backend_bytes":         &u.Quota,
	}
	lines := bufio.NewScanner(io.LimitReader(response.Body, largestMetricsPage))
	for len(wanted) > 0 && lines.Scan() {
		name, text, _ := strings.Cut(lines.Text(), " ")
		value, err := strconv.ParseFloat(text, 64)
		if field := wanted[name]; field != nil && err == nil {
			*field = int64(value)
			delete(wanted, name)
		}
	}
	if len(wanted) > 0 {
		err := fmt.Errorf("%s does not give the size and the quota (%s)", request.URL, response.Status)
		return Usage{}, errors.Join(err, lines.Err())
	}
	return u, nil
}
