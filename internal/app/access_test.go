package app

import (
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestEveryCommandSaysWhatItTouches(t *testing.T) {
	a, _ := startApp(t, testkit.NewDisk())
	for _, cmd := range a.server.Commands().All() {
		if cmd.Run != nil {
			checkAccess(t, cmd)
		}
	}
}

func checkAccess(t *testing.T, cmd *command.Command) {
	access, in := &cmd.Access, cmd.Access.Categories
	if !access.IsDeclared() {
		t.Errorf("%s has not said what it touches; give its Spec an Access", cmd.FullName)
		return
	}
	if access.IsForPeers() {
		return
	}
	if in.Has(category.Fast) == in.Has(category.Slow) {
		t.Errorf("%s must be either fast or slow", cmd.FullName)
	}
	if cmd.Flags.Has(command.Writes) && !in.Has(category.Write|category.Scripting|category.PubSub) {
		t.Errorf("%s writes, and -@write would not forbid it", cmd.FullName)
	}
	for _, arg := range cmd.Args {
		holdsKeys := arg.Kind == command.Key || arg.Kind == command.Block && arg.Parts[0].Kind == command.Key
		if _, isName := access.PermissionOn(arg); holdsKeys && !isName {
			t.Errorf("%s does not say what it does to its argument %q", cmd.FullName, arg.Name)
		}
	}
}
