package server

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const maxConfigPatterns = 256

var (
	sectionsArg   = &command.Arg{Name: "section", Optional: true, Multiple: true}
	parametersArg = &command.Arg{Name: "pattern", Multiple: true}
	ignoredArg    = &command.Arg{Name: "arg", Optional: true, Multiple: true}
)

func (srv *Server) serverCommands() command.Family {
	return command.Family{
		Group: "server",
		Light: true,
		Title: "Server",
		Specs: []command.Spec{{
			Name:    "TIME",
			Summary: "Gives the wall clock, as Unix seconds and microseconds.",
			Access:  command.In(category.Fast).TouchesNothing(),
			Run:     serverTime,
		}, {
			Name:    "INFO",
			Summary: "Describes the server, in Redis's format.",
			Details: "`redis_version` is the Redis whose behaviour the commands follow; " +
				"`nextid_version` is this server's own.",
			Args:   []*command.Arg{sectionsArg},
			Access: command.In(category.Slow | category.Dangerous).TouchesNothing(),
			Run:    srv.info,
		}, {
			Name:    "CONFIG",
			Summary: "Reads the settings, which no command can change.",
			Subcommands: []command.Spec{{
				Name:    "GET",
				Summary: "Gives a map of the settings whose names match, secrets aside.",
				Args:    []*command.Arg{parametersArg},
				Access:  forOperator,
				Run:     configGet,
			}},
		}, {
			Name:    "CLUSTER",
			Summary: "Is refused, which tells clients that this is not Redis Cluster.",
			Args:    []*command.Arg{ignoredArg},
			Access:  forAnyone,
			Run:     func(*command.Call) error { return command.Errorf("This instance has cluster support disabled") },
		}, srv.roleCommand(), commandCommand(), srv.aclCommand(), srv.slowLog.command()},
	}
}

func serverTime(call *command.Call) error {
	now := time.Now()
	call.Reply.Array(2)
	call.Reply.Text(strconv.FormatInt(now.Unix(), 10))
	call.Reply.Text(strconv.Itoa(now.Nanosecond() / 1000))
	return nil
}

func configGet(call *command.Call) error {
	// Redis's own tools ask for these.
	settings := map[string]string{"save": "", "appendonly": "no", "databases": "1"}
	maps.Copy(settings, *sessionOf(call).server.settings.Load())

	patterns := call.List(parametersArg)
	if len(patterns) > maxConfigPatterns {
		return command.Errorf("CONFIG GET takes at most %d patterns", maxConfigPatterns)
	}
	found := map[string]string{}
	for _, pattern := range patterns {
		if err := command.CheckPattern(pattern); err != nil {
			return err
		}
		lower := strings.ToLower(string(pattern))
		for name, value := range settings {
			if command.Match(lower, name) {
				found[name] = value
			}
		}
	}
	call.Reply.Map(len(found))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		call.Reply.TextField(name, found[name])
	}
	return nil
}
