package job

import (
	"bytes"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
)

func TestQueueAndTotalsAreCodedAsEncodingJSONWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q queue
		for s := range q {
			if rapid.Bool().Draw(t, "has jobs") {
				q[s] = rapid.Make[lane]().Draw(t, "lane")
			}
		}
		value := q.encode()
		got, err := decodeQueue(engine.Entry{Value: value}) // Only the Coder reads an entry with no revision.
		want := engine.Encode(q)
		if q[cancelled] == (lane{}) {
			want = engine.Encode(q[:cancelled])
		}
		if !bytes.Equal(value, want) || got != q || err != nil {
			t.Fatalf("%+v is written as %s, and read as %+v, %v", q, value, got, err)
		}
	})
	world := collectiontest.Local(t, Collection)
	c := world.Client(start(t, world).Family())
	c.Multi("JOB.ADD a p", "JOB.ADD b p", "JOB.CLAIM a 1000")
	stored, err := engine.Get(t.Context(), world.Engine, totalsKey)
	if !bytes.Equal(stored.Value, engine.Encode(totals{Token: 1, Queues: 2})) || err != nil {
		t.Errorf("the totals are %s, %v", stored.Value, err)
	}
}

// fill gives each exported field a value, so that one which a layout lacks is noticed.
func fill(t *rapid.T, record reflect.Value, isPlain bool) {
	for field, value := range record.Fields() {
		if !field.IsExported() || rapid.IntRange(0, 3).Draw(t, "is zero") == 0 && field.Name != "Queue" {
			continue
		}
		switch value.Interface().(type) {
		case bool:
			value.SetBool(true)
		case string:
			pattern := `[a"\\<é\n]+`
			if isPlain {
				pattern = `[a-z:,}]+`
			}
			value.SetString(rapid.StringMatching(pattern).Draw(t, field.Name))
		case []byte:
			if !isPlain {
				value.SetBytes([]byte("bytes"))
			}
		case []attempt:
			attempts := make([]attempt, rapid.IntRange(1, 3).Draw(t, field.Name))
			for i := range attempts {
				fill(t, reflect.ValueOf(&attempts[i]).Elem(), isPlain)
			}
			value.Set(reflect.ValueOf(attempts))
		default:
			value.SetInt(rapid.Int64().Draw(t, field.Name))
		}
	}
}

func TestJobIsCodedAsEncodingJSONWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var j job
		isPlain := rapid.Bool().Draw(t, "is plain")
		fill(t, reflect.ValueOf(&j).Elem(), isPlain)
		entry := engine.Entry{Value: j.encode()}
		if !isPlain {
			entry.Revision = 1
		}
		got, err := decodeJob(entry)
		if !bytes.Equal(entry.Value, engine.Encode(j)) || !reflect.DeepEqual(got, j) || err != nil {
			t.Fatalf("%+v is written as %s, and read as %+v, %v", j, entry.Value, got, err)
		}
	})
}
