package builtin

import (
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A member's folder is tied to its cluster's addresses, so it cannot be a fixture. These are the records that format 2
// has in it, beside those of any cluster. Never change one.
func TestRecordsOfFormat2AreReadWhole(t *testing.T) {
	testkit.Equal(t, stateKey, "cluster/builtin")
	expectReadWhole[state](t, `{"address":"a:7379","lineage":["founded","rebuilt"],"voters":["a:7379"],`+
		`"servers":["a:7379","b:7379"],"known":["a:7379","b:7379","c:7379"],"rebuilding":true}`)
	testkit.Equal(t, rosterPrefix+serversPrefix, ".roster/servers/")
	expectReadWhole[enrolment](t, `{"folder":"62132aea-2d2c-4ce4-8c86-9c294e1eba70","removed":true}`)
}

func expectReadWhole[T state | enrolment](t *testing.T, stored string) {
	t.Helper()
	record, err := engine.Decode[T](engine.Entry{Value: []byte(stored), Revision: 1})
	testkit.Must(t, err)
	testkit.Equal(t, string(engine.Encode(record)), stored)
}
