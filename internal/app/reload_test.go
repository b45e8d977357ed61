package app

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestSettingThatTheStartAdjustedIsNotTakenForAChange(t *testing.T) {
	t.Parallel()
	load := func(flags string) *conf.Config {
		config, err := conf.Load(strings.Fields(flags), nil)
		testkit.Must(t, err)
		return config
	}
	a := newApp(load("--maxmemory 0 --maxclients 500"), io.Discard)
	a.config.Shown["maxmemory"], a.config.Shown["maxclients"] = "1000000", "100"
	for flags, want := range map[string]string{
		"--maxmemory 0 --maxclients 500": "[]",
		"--maxmemory 0 --maxclients 100": "[]",
		"--maxmemory 0 --maxclients 600": "[maxclients]",
	} {
		testkit.Equal(t, fmt.Sprint(a.ignoredSettings(load(flags), a.config.Shown)), want)
	}
}
