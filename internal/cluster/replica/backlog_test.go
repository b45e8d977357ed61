package replica

import (
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestRecordsThatAreNeverJoinedAreNotCopied(t *testing.T) {
	var r Replica
	for _, first := range []entry{{recordsEntry, 0, []byte("a snapshot's")}, {recordsEntry, 7, make([]byte, 1<<20)}} {
		stream := appendEntry(nil, recordsEntry, first.id, []byte("next"))
		records, rest := r.joinRecords(first, stream)
		testkit.Equal(t, &records[0], &first.data[0])
		testkit.Equal(t, len(rest), len(stream))
	}
}

func TestOneFiltersRecordsAreJoined(t *testing.T) {
	var r Replica
	other := appendEntry(nil, recordsEntry, 8, []byte("c"))
	stream := append(appendEntry(nil, recordsEntry, 7, []byte("b")), other...)
	records, rest := r.joinRecords(entry{recordsEntry, 7, []byte("a")}, stream)
	testkit.Equal(t, string(records), "ab")
	testkit.Equal(t, string(rest), string(other))
}
