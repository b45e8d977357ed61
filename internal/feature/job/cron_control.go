package job

import (
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// onSchedule makes a command from a change to a schedule that exists.
func onSchedule(change func(tx *jobTx, call *command.Call, name string, s *schedule) error) handler {
	return func(tx *jobTx, call *command.Call) error {
		name, err := nameIn(call, nameArg)
		if err != nil {
			return err
		}
		s, exists := collection.Load[schedule](tx.Tx, schedulePrefix+name)
		if !exists {
			return command.Errorf("there is no schedule '%s'", name)
		}
		if err := s.requireQueues(call); err != nil {
			return err
		}
		if err := change(tx, call, name, &s); err != nil {
			return err
		}
		tx.Put(schedulePrefix+name, engine.Encode(s))
		return nil
	}
}

func (tx *jobTx) pauseSchedule(call *command.Call, _ string, s *schedule) error {
	s.IsPaused = true
	call.Reply.OK()
	return tx.needFormat("a paused schedule")
}

// resumeSchedule passes over the ticks of the pause, whatever the policy for missed ones.
func (tx *jobTx) resumeSchedule(call *command.Call, _ string, s *schedule) error {
	call.Reply.OK()
	table, err := s.table()
	if nowMs := tx.nowMs(); err == nil && s.IsPaused && s.NextMs <= nowMs {
		s.NextMs = table.After(nowMs)
	}
	s.IsPaused = false
	return err
}

func (tx *jobTx) runSchedule(call *command.Call, name string, s *schedule) error {
	tx.addJobsOf(name, s, 0)
	call.Reply.Decimal(uint64(s.LastJob))
	return nil
}
