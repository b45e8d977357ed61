package member

import (
	"context"
	"testing"

	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestRoundThatAStopCutsShortIsNoOutage(t *testing.T) {
	m := &Member{client: etcd.NewClient(etcd.Options{Endpoints: []string{"127.0.0.1:0"}})}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	testkit.Equal(t, isOutage(m.round(stopped)), true)
	testkit.Must(t, m.current().err)
}
