package link

import (
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
)

func TestKeysUseEveryCharacterEverywhere(t *testing.T) {
	var seen [keyLength][128]int
	for range 62 * 200 {
		for i, c := range randomKey() {
			seen[i][c]++
		}
	}
	for i := range seen {
		for _, c := range base62 {
			if seen[i][c] < 100 || seen[i][c] > 320 { // seven deviations from 200
				t.Errorf("%c is at place %d in %d keys", c, i, seen[i][c])
			}
		}
	}
}

func TestKeyIsDrawnAgainOnAClash(t *testing.T) {
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		links := start(t, world, Direct)
		var draws []string
		links.draw = func() string {
			key := draws[0]
			if len(draws) > 1 {
				draws = draws[1:]
			}
			return key
		}
		run := world.Client(links.Family()).Do
		run("LINK.ADD http://a ALIAS aliased")
		run("LINK.ADD http://a ALIAS dropped")
		run("LINK.DEL dropped")
		for _, key := range []string{"deleted", "present", "newest1"} {
			taken := strings.Repeat("aliased dropped ", 4)
			if key == "newest1" {
				taken += strings.Repeat("deleted present ", 4)
			}
			draws = append(strings.Fields(taken), key)
			if got := run("LINK.ADD http://" + key).Text; got != key {
				t.Errorf("got the key %q; want %q", got, key)
			}
			run("LINK.DEL deleted")
		}
		if got := run("LINK.GET present").Text; got != "http://present" {
			t.Errorf("the first link now leads to %q", got)
		}
	})
}
