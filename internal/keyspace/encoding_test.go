package keyspace

import (
	"fmt"
	"math"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func stored(value string) engine.Entry {
	return engine.Entry{Key: KeyOf("k"), Value: []byte(value), Revision: 1}
}

// The bytes are those that the first release writes.
func TestRecordsKeepTheirBytes(t *testing.T) {
	const blank = "\x00\x00\x00\x00"
	v, sequence := []byte("v"), []byte("\x02\x02\x12\x04\x06")
	for want, record := range map[string]Record{
		"\x01\x00":                      {Kind: String},
		"\x01\x80\xd0\x95\xff\xbc1v":    {Kind: String, Value: v, Deadline: 1700000000000},
		"A\xac\x02\a\xfa\x01v":          {Kind: String, Value: v, Deadline: 300, Tag: 7, Grace: 250},
		"\x81\x00\xac\x02v":             {Kind: String, Value: v, Reserved: 300},
		"\x81\x00\xac\x02":              {Kind: String, Reserved: 300, Sharing: []byte("left over")},
		"\x80\x00\xac\x02":              {Reserved: 300},
		"\x02\x00v":                     {Kind: Filter, Value: v},
		"\x82\x00\x000123456789abcdefv": {Kind: Filter, Value: v, Sharing: []byte("0123456789abcdef")},
		"\x03\x00\x02\x02\x12\x04\x06":  {Kind: Sequence, Value: sequence, Sharing: []byte(blank)},

		"\x82\x00\xac\x02" + blank + blank + blank + blank + "v": {Kind: Filter, Value: v, Reserved: 300},
		"\x83\x00\xac\x02" + blank + "\x02\x02\x12\x04\x06":      {Kind: Sequence, Value: sequence, Reserved: 300},
		"\x83\x00\x00\x01\x02\xac\x02\x04\x02\x02\x12\x04\x06": {
			Kind: Sequence, Value: sequence, Sharing: []byte("\x01\x02\xac\x02\x04"),
		},
	} {
		testkit.Equal(t, fmt.Sprintf("%q", record.Encode()), fmt.Sprintf("%q", want))
		decoded, err := Decode(stored(want))
		testkit.Must(t, err)
		testkit.Equal(t, string(decoded.Encode()), want)
		decoded.Sharing, decoded.Revision = record.Sharing, 0
		testkit.Equal(t, fmt.Sprint(decoded), fmt.Sprint(record))
	}
}

func TestKeysKeepTheirBytes(t *testing.T) {
	testkit.Equal(t, KeyOf(""), "k/\x00\x00\x00\x00\x00\x00")
	testkit.Equal(t, KeyOf("user:1"), "k/\x9e&h\x16\xc5nuser:1")
	testkit.Equal(t, NameOf(KeyOf("user:1")), "user:1")
	testkit.Equal(t, cursorOf(KeyOf("user:1")), HashOf([]byte("user:1")))
}

func TestDamagedRecordsAreRefused(t *testing.T) {
	for _, value := range []string{
		"", "\x00\x00", "\x01", "\x01\x80", "\x1f\x00", "A\x00\x07", "\x81\x00", "\x83\x00\x00\x01\x02",
		"\x82\x00\x000123456789",
	} {
		if record, err := Decode(stored(value)); err == nil {
			t.Errorf("%q was read as %+v", value, record)
		}
	}
}

func TestEndDoesNotOverflow(t *testing.T) {
	testkit.Equal(t, Record{Kind: String, Deadline: math.MaxInt64 - 1, Grace: 250}.End(), math.MaxInt64)
	testkit.Equal(t, Record{Kind: String, Deadline: -1}.ExpiredAt(1), true)
}
