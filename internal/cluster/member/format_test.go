package member

import (
	"strings"
	"testing"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestFormatIsRaisedOnlyOnceEveryServerReadsIt(t *testing.T) {
	e := collectiontest.Local(t, "unused").Engine
	layout, err := generator.ParseLayout("time:41,node:10,seq:12")
	testkit.Must(t, err)
	raiseBeside := func(heartbeat string) (format int, refusal error) {
		testkit.Must(t, e.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Put(heartbeatsPrefix+"other", []byte(heartbeat))
			return nil
		}))
		refusal = RaiseFormat(t.Context(), e, layout, 2)
		config, _, err := engine.Load[cluster.Config](t.Context(), e, cluster.ConfigKey)
		testkit.Must(t, err)
		return config.Format, refusal
	}
	format, err := raiseBeside(`{"address":"old:6379"}`)
	if format == 2 || err == nil || !strings.Contains(err.Error(), "old:6379 runs an older") {
		t.Errorf("beside an older server: format %d, %v", format, err)
	}
	format, err = raiseBeside(`{"address":"new:6379","format":2}`)
	if format != 2 || err != nil {
		t.Errorf("beside a server that reads it: format %d, %v", format, err)
	}
}
