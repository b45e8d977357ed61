package command

import (
	"bytes"
	"testing"

	"github.com/nextid-project/nextid/internal/command/category"
)

func TestUserAccompaniesAForwardedToken(t *testing.T) {
	draw := NewRegistry(Family{Specs: []Spec{{
		Name: "DRAW", Args: []*Arg{{Name: "token", Token: "ONCE"}},
		Flags: TakesOnce, Access: In(category.Fast).TouchesNothing(),
	}}}).Named("DRAW")
	user := &User{Selectors: []Selector{{Commands: []Rule{{Allows: true, Categories: category.All}}}}}
	for request, want := range map[string]bool{"DRAW": false, "DRAW once t": true} {
		if got := user.MustAccompany([]Step{{Command: draw, Words: bytes.Fields([]byte(request))}}); got != want {
			t.Errorf("%s gave %v", request, got)
		}
	}
}
