package job

import (
	"bytes"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// named starts the Access of a command that reads its names with nameIn.
func named(categories category.Set) command.Access {
	return command.In(categories).Spelled(bytes.TrimSpace)
}

// onJob runs a handler only if the user has a Permission on the queue of the job that the request names.
func onJob(permission command.Permission, h handler) handler {
	return func(tx *jobTx, call *command.Call) error {
		if err := tx.requireJobs(call, permission, call.Int(idArg)); err != nil {
			return err
		}
		return h(tx, call)
	}
}

// requireJobs checks a permission on the queue of each job. It skips an unknown job, which the command reports.
func (tx *jobTx) requireJobs(call *command.Call, permission command.Permission, ids ...int64) error {
	if call.PermitsAllKeys(permission) {
		return nil
	}
	if err := tx.prefetchParents(ids); err != nil {
		return err
	}
	for _, id := range ids {
		j := tx.job(id)
		if !j.exists() {
			continue
		}
		if err := call.Require(permission, j.Queue); err != nil {
			return err
		}
	}
	return nil
}
