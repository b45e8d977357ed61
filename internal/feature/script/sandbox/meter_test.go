package sandbox

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// slowly calls a command that takes a millisecond of the fake clock.
func slowly() Request {
	return Request{Reply: new(command.Reply), Host: func([][]byte) []byte {
		time.Sleep(time.Millisecond)
		return []byte(":1\r\n")
	}}
}

func TestBudgets(t *testing.T) {
	for source, want := range map[string]struct{ isShort, isStopped bool }{
		`for i = 1, 1000 do end`:                                  {isShort: true},
		`for i = 1, 100000 do end`:                                {},
		`return ("x"):rep(1e5)`:                                   {},
		`for i = 1, 5 do redis.call("") for i = 1, 99 do end end`: {},
		`for i = 1, 200 do redis.call("") end`:                    {isStopped: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			script, err := Compile([]byte(source))
			testkit.Must(t, err)
			err = script.RunShort(slowly())
			if want.isShort && err != nil || !want.isShort && !errors.Is(err, ErrNotShort) {
				t.Errorf("%s: the short run gave %v", source, err)
			}
			wasShort, err := script.Run(slowly(), time.Now())
			isStopped := err != nil && strings.HasSuffix(err.Error(), errTooSlow.Error())
			if wasShort != want.isShort || isStopped != want.isStopped || err != nil && !isStopped {
				t.Errorf("%s: the full run gave %v, %v", source, wasShort, err)
			}
		})
	}
}
