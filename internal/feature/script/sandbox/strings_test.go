package sandbox

import (
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// expectValues takes Lua expressions, and the replies that Lua 5.1 makes of them.
func expectValues(t *testing.T, replies map[string]string) {
	t.Helper()
	for value, want := range replies {
		got, err := runIn3(t, "return "+value)
		testkit.Must(t, err)
		if got != want {
			t.Errorf("%s gave %q; want %q", value, got, want)
		}
	}
}

func TestSetMayHaveARangeThatEndsAtAPercentSign(t *testing.T) {
	expectValues(t, map[string]string{
		`("a$"):match("[#-%%]")`: "$1|$|",
		`("a]"):match("[#-%%]")`: "$1|]|",
	})
}

func TestGmatchHasNoAnchor(t *testing.T) {
	expectValues(t, map[string]string{
		`("ab^c"):gmatch("^.")()`: "$2|^c|",
		`("^a^a"):gmatch("^a")()`: "$2|^a|",
		`("^^a"):gmatch("^+")()`:  "$2|^^|",
	})
}

func TestFormatCountsBytes(t *testing.T) {
	expectValues(t, map[string]string{
		`("%.2s"):format("éa")`:      "$2|é|",
		`("%4s"):format("é")`:        "$4|  é|",
		`("%-4.2s"):format("éa")`:    "$4|é  |",
		`("%.s"):format("a")`:        "$0||",
		`("%3c%-2c"):format(65, 66)`: "$5|  AB |",
	})
}

func TestNumbersAtTheEdgesAreAsInRedis(t *testing.T) {
	expectValues(t, map[string]string{
		`tonumber("1e999") == 1/0 and tonumber("-1e999") == -1/0 and "yes"`: "$3|yes|",

		`("%f %e %G"):format(1/0, -1/0, 1/0)`:     "$12|inf -inf INF|",
		`("%06f,%+f,%.1f"):format(1/0, 1/0, 1/0)`: "$15|   inf,+inf,inf|",
		`("%u"):format(-1)`:                       "$20|18446744073709551615|",
		`("%u"):format(1e19)`:                     "$20|10000000000000000000|",
		`("%+u %+x"):format(3, 3)`:                "$3|3 3|",
	})
}
