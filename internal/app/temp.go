package app

import (
	"context"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

func isInCluster(config *conf.Config) bool { return len(config.Etcd.Endpoints) > 0 }

func withEtcd(_ context.Context, config *conf.Config, work func(etcd.Options) error) error {
	options, err := etcdOptions(config.Etcd)
	if err != nil {
		return err
	}
	return work(options)
}
