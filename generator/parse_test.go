package generator

import (
	"strings"
	"testing"
	"time"
)

func TestParseLayout(t *testing.T) {
	for text, want := range map[string]string{
		"default":                       "time:41,node:10,seq:12 2020-01-01 2089-09-06",
		"Time:41, NODE: 10 ,seq:12\r\n": "time:41,node:10,seq:12 2020-01-01 2089-09-06",
		"time:41,node:6,seq:10,shard:6": "time:41,node:6,seq:10,shard:6 2020-01-01 2089-09-06",
		"Twitter":                       "time:41,node:10,seq:12 2010-11-04 2080-07-10",
		"discord":                       "time:42,node:10,seq:12 2015-01-01 2084-09-06",
		"instagram":                     "time:41,shard:13,seq:10 2011-08-24 2046-06-27",
		"sonyflake":                     "time:39@10ms,seq:8,node:16 2014-09-01 2188-11-16",
		"time:62@1s,seq:1":              "time:62@1000ms,seq:1 2020-01-01 9999-12-31",
	} {
		l := mustLayout(t, text)
		got := l.String() + " " + l.Epoch().Format(time.DateOnly) + " " + l.End().Format(time.DateOnly)
		if got != want {
			t.Errorf("%q: got %s; want %s", text, got, want)
		}
	}
	if mustLayout(t, "default") != DefaultLayout() {
		t.Error("the default preset is not DefaultLayout")
	}
	if width := mustLayout(t, "js53").width(); width != 53 {
		t.Errorf("js53 takes %d bits", width)
	}
}

func TestBadLayouts(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "one of baidu, default, discord",
		"twiter":                 "one of baidu, default, discord",
		"seq:12,time:41":         "first field must be time",
		"time:41,node:10":        "needs a seq",
		"time:42,node:11,seq:12": "take 65 bits",
		"time:41,seq:6,seq:6":    "seq appears twice",
		"time:41,worker:5,seq:1": `unknown field "worker"`,
		"time:41,seq:0":          "from 1 to 62",
		"time:41,seq:12@1ms":     "only time takes a unit",
		"time:41@500us,seq:12":   "whole milliseconds",
	} {
		if _, err := ParseLayout(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want an error with %q", text, err, want)
		}
	}
}

func TestParseTime(t *testing.T) {
	for _, text := range []string{
		"1715904000000", "2024-05-17", " 2024-05-17t00:00:00z ",
		"2024-05-17 08:00:00+08:00", "2024-05-17T00:00:00.000Z",
	} {
		if got, err := ParseTime(text); err != nil || got.UnixMilli() != 1715904000000 {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "-1", "1715904000", "20240517", "yesterday", "2024-02-30", "2024-05-17T00:00:00", "9223372036854775807",
	} {
		if got, err := ParseTime(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzLayout(f *testing.F) {
	f.Add("time:39@10ms, seq:8,NODE:16", "2020-01-01", int64(1))
	f.Add("time:41,shard:13,seq:9", "2026-12-25T08:42:17.769+01:00", int64(924220497409867787))
	f.Add("discord", "1420070400000", int64(-1))
	f.Fuzz(func(t *testing.T, text, epochText string, id int64) {
		l, err := ParseLayout(text)
		if err != nil {
			return
		}
		if epoch, err := ParseTime(epochText); err == nil {
			l = l.WithEpoch(epoch)
		}
		if again, err := ParseLayout(l.String()); err != nil || again.WithEpoch(l.Epoch()) != l {
			t.Fatalf("%q reads back from %v as %v, %v", text, l, again, err)
		}
		if parts, err := l.Decode(id); err == nil && parts.Time.Before(l.Epoch()) {
			t.Fatalf("%d in %v is dated %v, before the epoch %v", id, l, parts.Time, l.Epoch())
		}
	})
}
