package cluster

import (
	"context"
	"errors"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
)

// Owns reports whether a key is about the cluster's servers, and so no part of its data. Some of those hold passwords.
func Owns(key string) bool { return strings.HasPrefix(key, "cluster/") }

// Mark is above all the IDs that the cluster has issued.
func (m *Member) Mark(ctx context.Context) (generator.Mark, error) {
	r, err := m.read(ctx, clientv3.OpGet(floorKey), getAll(ceilingsPrefix))
	if err != nil {
		return generator.Mark{}, err
	}
	layout := m.Generator.Layout
	lowest, err := layout.Decode(one[floor](r, 0).value.MinID)
	mark := generator.Mark{Layout: layout.String(), Epoch: layout.Epoch(), Ceiling: lowest.Time}
	for _, each := range all[ceiling](r, 1, ceilingsPrefix) {
		mark.Ceiling = latest(mark.Ceiling, each.value.Time)
	}
	return mark, errors.Join(err, r.err)
}
