package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"go.jetify.com/typeid"
	"go.yaml.in/yaml/v2"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestULIDsAndTypeIDsIncreaseWhenTheClockGoesBack(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, before := n.dial(), time.Now().UnixMilli()
	ulids, typeIDs := texts(c.Do("NEXTULID", "COUNT", "20000")), texts(c.Do("NEXTTYPEID", "user", "COUNT", "20000"))
	n.setClock(-time.Hour)
	ulids, typeIDs = append(ulids, c.Do("NEXTULID").Text), append(typeIDs, c.Do("NEXTTYPEID", "user").Text)
	if len(ulids) != 20001 || len(typeIDs) != 20001 || !increases(ulids) || !increases(typeIDs) {
		t.Errorf("%d ULIDs and %d TypeIDs that do not all increase", len(ulids), len(typeIDs))
	}

	first := ulid.MustParseStrict(ulids[0])
	if made := int64(first.Time()); made < before || made > time.Now().UnixMilli() {
		t.Errorf("%s is dated %d, and was made after %d", first, made, before)
	}
	typed, err := typeid.FromString(typeIDs[0])
	testkit.Must(t, err)
	c.Script(fmt.Sprintf(`
		DECODEID %s -> [$id $%s $uuid $… $time $… $unix_ms :%d]
		DECODEID %s -> [$id $%[4]s $prefix $user $uuid $%s $version :7 $time …]
		DECODEID 01ARYZ6S41TSV4RRFFQ69G5FAV -> [… $unix_ms :1469918176385]
		DECODEID 81ARYZ6S41TSV4RRFFQ69G5FAV -> -ERR … is neither…
		DECODEID 00000000000000000000000001             -> [$id $1 …]
		DECODEID 00000000000000000000000001 FORMAT ULID -> [$id $00000000000000000000000001 …]
		DECODEID 1 FORMAT ULID -> -ERR '1' is not a ULID
		NEXTID FORMAT ULID     -> -ERR syntax error…
		NEXTTYPEID User -> -ERR a prefix has up to 63 of a to z and _, with no _ at either end, so it cannot be 'User'
		NEXTTYPEID user_ COUNT 2 -> -ERR a prefix has…
		NEXTTYPEID %s          -> $…
		NEXTTYPEID %[6]sa      -> -ERR a prefix has…
		NEXTULID COUNT 100001  -> -ERR COUNT must be…`,
		strings.ToLower(ulids[0]), ulids[0], first.Time(), typed, typed.UUID(), strings.Repeat("a", 63)))
}

type typeIDCase struct{ Name, TypeID, Prefix, UUID string }

// typeIDCases are the specification's, which its Go library carries.
func typeIDCases(t *testing.T, file string) (cases []typeIDCase) {
	folder := runTool(t, "", "go", "list", "-m", "-f", "{{.Dir}}", "go.jetify.com/typeid")
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(folder), "testdata", file))
	testkit.Must(t, err)
	testkit.Must(t, yaml.Unmarshal(text, &cases))
	return cases
}

func TestTypeIDsOwnCases(t *testing.T) {
	t.Parallel()
	c, valid, invalid := startNode(t).dial(), typeIDCases(t, "valid.yml"), typeIDCases(t, "invalid.yml")
	if len(valid) < 9 || len(invalid) < 21 {
		t.Fatalf("there are only %d valid and %d invalid cases", len(valid), len(invalid))
	}
	for _, each := range valid {
		parts := c.Do("DECODEID", each.TypeID, "FORMAT", "TYPEID")
		if parts.Field("prefix").String() != "$"+each.Prefix || parts.Field("uuid").Text != each.UUID {
			t.Errorf("%s: %v", each.Name, parts)
		}
	}
	for _, each := range invalid {
		if reply := c.Do("DECODEID", each.TypeID, "FORMAT", "TYPEID"); reply.Kind != '-' {
			t.Errorf("%s: %v", each.Name, reply)
		}
	}
}

func TestGoingOnFromOtherGenerators(t *testing.T) {
	t.Parallel()
	// The first is the example in UidGenerator's README, which has other widths than its defaults.
	startNode(t).dial().Script(`
		DECODEID 180363646902239241 LAYOUT time:29@1s,node:21,seq:13 EPOCH 2016-09-20T00:00:00+08:00 -> ` +
		`[…$2017-01-19T04:15:46.000Z … $node :4 $seq :9]
		DECODEID 34359771145 LAYOUT baidu   -> […$2016-05-19T16:00:01.000Z … $node :4 $seq :9]
		DECODEID 17367044 LAYOUT sonyflake2 -> […$2025-01-01T00:00:00.010Z … $node :4 $seq :9]
		DECODEID 4361 LAYOUT yitter         -> […$2020-02-19T18:20:02.001Z … $node :4 $seq :9]`)
	newNode(t, "--layout", "baidu").refusesToStart("it ends at 2024-11-20")

	soon := time.Now().Add(time.Hour).Format(time.RFC3339)
	yesterday := time.Now().Add(-day).Format(time.DateOnly)
	for _, flags := range [][]string{{"yitter"}, {"sonyflake2"}, {"baidu", "--epoch", yesterday}} {
		n := startNode(t, slices.Concat([]string{"--layout"}, flags)...)
		largest := n.dial().Int("TIMEID", soon)
		n.stop()
		if id := n.start("--min-id", fmt.Sprint(largest)).dial().Int("NEXTID"); id <= largest {
			t.Errorf("%s: %d is not above %d", flags[0], id, largest)
		}
	}
}
