package app

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/transact"
)

func (a *app) onFlush(flush kv.Flusher) { a.flushers = append(a.flushers, flush) }

// flushFamily comes after every feature has started.
func (a *app) flushFamily(runner *transact.Runner) command.Family {
	if a.config.AllowFlush {
		a.log.Warn("--allow-flush lets one command remove all the data, sequences too; use it only for tests")
	}
	return kv.New(runner).FlushFamily(a.config.AllowFlush, a.flushers)
}
