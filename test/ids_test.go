package test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func increases(all []string) bool {
	return slices.IsSorted(all) && len(slices.Compact(slices.Clone(all))) == len(all)
}

func TestNextID(t *testing.T) {
	c := startNode(t, "--node-id", "7").dial()
	before := time.Now().UnixMilli()
	id := c.Do("NEXTID")
	parts := c.Do("DECODEID", id.Text)
	made := intField(t, parts, "unix_ms")
	if id.Kind != '$' || parts.Field("node").Text != "7" || made < before || made > time.Now().UnixMilli() {
		t.Errorf("%v, made after %d, decodes to %v", id, before, parts)
	}
	c.Script(`
		nextid format int     -> :…
		NEXTID SHARD 0        -> -ERR the layout time:41,node:10,seq:12 has no shard field
		NEXTID KEY a          -> -ERR the layout … has no shard field
		NEXTID FORMAT OCT     -> -ERR syntax error: FORMAT must be one of DEC, INT, HEX, BASE62…
		NEXTIDS 1             -> [$…]
		NEXTIDS 0             -> -ERR count must be an integer from 1 to 100000, not '0'
		NEXTIDS 100001        -> -ERR count must be…
		NEXTIDS               -> -ERR wrong number of arguments…`)
}

func TestFormatsSortLikeTheNumbers(t *testing.T) {
	c := startNode(t).dial()
	for format, length := range map[string]int{"HEX": 16, "BASE62": 11} {
		before := c.Int("NEXTID")
		ids := texts(c.Do("NEXTIDS", "100000", "FORMAT", format))
		last, _ := strconv.ParseInt(c.Do("DECODEID", ids[len(ids)-1], "FORMAT", format).Field("id").Text, 10, 64)
		if len(ids) != 100_000 || len(ids[0]) != length || !increases(ids) ||
			last <= before || last >= c.Int("NEXTID") {
			t.Errorf("%s: %d IDs from %s to %d, after %d", format, len(ids), ids[0], last, before)
		}
	}
}

func TestShards(t *testing.T) {
	c := startNode(t, "--layout", "time:41,node:6,seq:10,shard:6").dial()
	for shard, options := range map[uint32][]string{
		0: nil, 63: {"SHARD", "63"}, crc32.ChecksumIEEE([]byte("user:42")) % 64: {"key", "user:42"},
	} {
		ids := texts(c.Do(append([]string{"NEXTIDS", "3"}, options...)...))
		ids = append(ids, c.Do(append([]string{"NEXTID"}, options...)...).Text)
		for _, id := range ids {
			number, _ := strconv.ParseUint(id, 10, 64)
			decoded := c.Do("DECODEID", id).Field("shard").Text
			if number%64 != uint64(shard) || decoded != fmt.Sprint(shard) {
				t.Errorf("%v gave %s, in shard %s", options, id, decoded)
			}
		}
	}
	c.Script(`
		NEXTID SHARD 64       -> -ERR shard 64 is out of range: the layout has shards 0 to 63
		NEXTIDS 2 SHARD -1    -> -ERR shard -1 is out of range…
		NEXTID SHARD 1 KEY a  -> -ERR syntax error: SHARD and KEY exclude each other…`)
}

func TestDecodeAndTimeID(t *testing.T) {
	startNode(t).dial().Script(`
		DECODEID 4194304 -> [$id $4194304 $time $2020-01-01T00:00:00.001Z $unix_ms :1577836800001 $node :0 $seq :0]
		DECODEID 0X400001 FORMAT hex           -> [$id $4194305 … $seq :1]
		DECODEID 0 EPOCH 2015-01-01            -> […$2015-01-01T00:00:00.000Z…]
		DECODEID 18446744073709551615 LAYOUT discord -> [$id $18446744073709551615 $time $2154-05-15T07:35:11.103Z …]
		DECODEID 9223372036854775808           -> -ERR 9223372036854775808 does not fit in the 63 bits…
		DECODEID -1 -> -ERR '-1' is neither a UUID nor a 64-bit ID in FORMAT DEC, nor a ULID or a TypeID
		DECODEID zzzzzzzzzzz FORMAT BASE62     -> -ERR 'zzzzzzzzzzz' is neither…
		DECODEID x017f22e2-79b0-7cc3-98c4-dc0c0c07398fy -> -ERR … is neither…
		DECODEID 1 LAYOUT nope                 -> -ERR layout "nope": expected fields…
		DECODEID 1 EPOCH soon                  -> -ERR EPOCH: "soon" is not Unix milliseconds…
		DECODEID C232AB00-9414-11EC-B3C8-9F6BDECED846 -> [… $version :1 $time $2022-02-22T19:22:22.000Z ` +
		`$unix_ms :1645557742000]
		DECODEID 1EC9414C-232A-6B00-B3C8-9F6BDECED846 -> [… $version :6 $time $2022-02-22T19:22:22.000Z ` +
		`$unix_ms :1645557742000]
		TIMEID 2020-01-01                      -> $0
		TIMEID 1577836800001 FORMAT INT        -> :4194304
		TIMEID 2020-01-01T08:00:00.001+08:00 FORMAT HEX -> $0000000000400000
		TIMEID 2020-01-01T00:00:00.001Z FORMAT BASE62   -> $0000000Hb84
		TIMEID 2014-09-01T00:00:00.019Z LAYOUT sonyflake -> $16777216
		TIMEID 1715904000                      -> -ERR "1715904000" is in 1970 as Unix milliseconds…
		TIMEID 2019-12-31                      -> -ERR 2019-12-31T00:00:00Z is before the epoch…
		TIMEID 2090-01-01                      -> -ERR … past the end of the layout…`)
}

func TestPublishedIDs(t *testing.T) {
	var data struct {
		Vectors []struct {
			Layout, ID string
			Computed   struct {
				UTC                                             string
				UnixMs                                          int64 `json:"unix_ms"`
				Node, Worker, Process, Shard, Sequence, Version int64
			}
		}
	}
	testkit.Must(t, json.Unmarshal(testkit.SharedData(t, "id-vectors.json"), &data))
	if len(data.Vectors) == 0 {
		t.Fatal("there are no vectors")
	}
	layouts := map[string]string{"katsubushi": "time:41,node:10,seq:12 EPOCH 2015-01-01", "sonyflake_v1": "sonyflake"}
	c := startNode(t).dial()
	for _, vector := range data.Vectors {
		want, when := vector.Computed, ""
		if want.UTC != "" {
			when = fmt.Sprintf(" $time $%s $unix_ms :%d", want.UTC, want.UnixMs)
		}
		if vector.Layout == "uuid" {
			c.Script(fmt.Sprintf("DECODEID %s -> [$id $… $version :%d%s]", vector.ID, want.Version, when))
			continue
		}
		layout, shard := vector.Layout, ""
		if ours, differs := layouts[layout]; differs {
			layout = ours
		}
		if want.Shard != 0 {
			shard = fmt.Sprint(" $shard :", want.Shard)
		}
		c.Script(fmt.Sprintf("DECODEID %s LAYOUT %s -> [$id $%[1]s%[3]s $node :%d $seq :%d%s]",
			vector.ID, layout, when, want.Node+want.Worker<<5+want.Process, want.Sequence, shard))
	}
}

func TestNextUUID(t *testing.T) {
	c := startNode(t).dial()
	uuids := append([]string{c.Do("NEXTUUID").Text}, texts(c.Do("NEXTUUID", "COUNT", "20000"))...)
	uuids = append(uuids, c.Do("nextuuid", "v7").Text)
	if len(uuids) != 20002 || !increases(uuids) {
		t.Errorf("%d UUIDs that do not all increase", len(uuids))
	}
	c.Script(fmt.Sprintf(`
		DECODEID %s          -> [$id $%[1]s $version :7 $time …]
		DECODEID %s          -> [$id $%[2]s $version :4]
		NEXTUUID V4 COUNT 1  -> [$…]
		NEXTUUID V4 V7       -> -ERR syntax error…
		NEXTUUID COUNT 0     -> -ERR COUNT must be an integer from 1 to 100000…`,
		uuids[0], c.Do("NEXTUUID", "V4").Text))
}

func TestNarrowLayoutMakesCallersWait(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n := startNode(t, driver, "--layout", "time:41,seq:4", "--max-ahead", "0")
		c := n.dial()
		c.Send("NEXTIDS 1000\r\nNEXTIDS 2000\r\nNEXTID\r\n")
		ids := slices.Concat(texts(c.Receive()), texts(c.Receive()), []string{c.Receive().Text})
		made := intField(t, c.Do("DECODEID", ids[3000]), "unix_ms")
		if !increases(ids) || made > time.Now().UnixMilli() {
			t.Errorf("the IDs do not increase, or the last is from the future: %d", made)
		}
	})
}
