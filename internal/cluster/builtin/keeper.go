package builtin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// A round follows after busyPause while something is changing, and otherwise after idlePause.
	busyPause = 100 * time.Millisecond
	idlePause = time.Second
	// surveyPeriod is how often a server that sees a majority checks that the cluster has not been rebuilt elsewhere.
	surveyPeriod = 10 * time.Second
	// votePatience is how long a start waits for the server's vote, before it serves without.
	votePatience = 20 * time.Second
	// A reason to wait is logged once it has lasted for quietWait, and again after each reminderPeriod.
	quietWait      = 500 * time.Millisecond
	reminderPeriod = 30 * time.Second
)

// A keeper keeps a Node in its cluster. One goroutine at a time uses it.
type keeper struct {
	*Node
	isFounder                           bool
	surveyed, vacantSince, learnerSince time.Time
	learnerID                           uint64

	reason      string
	reasonLogAt time.Time
}

// An outcome is how far a round has got.
type outcome int

const (
	noMajority outcome = iota
	changing
	steady
)

// start returns once the server has its vote, if it is to have one. So when all are ready, any one may be lost.
func (k *keeper) start(ctx context.Context) error {
	for err := k.enter(ctx); err != nil; err = k.enter(ctx) {
		if !k.pause(ctx, err) {
			return err
		}
	}
	k.surveyed, k.vacantSince = time.Now(), time.Now()
	for deadline := time.Now().Add(votePatience); ; {
		reached, err := k.round(ctx)
		if reached == noMajority {
			deadline = time.Now().Add(votePatience)
		}
		if reached == steady || time.Now().After(deadline) {
			return nil
		}
		if !k.pause(ctx, err) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// pause says what a start is waiting for, and reports whether it should try again.
func (k *keeper) pause(ctx context.Context, reason error) bool {
	if _, isFinal := errors.AsType[refusal](reason); isFinal {
		return false
	}
	if reason != nil {
		k.OnWait("waiting for the cluster: " + reason.Error())
	}
	k.explain(reason)
	return syncx.Sleep(ctx, busyPause)
}

func (k *keeper) explain(reason error) {
	switch {
	case reason == nil:
		k.reason = ""
	case reason.Error() != k.reason:
		k.reason, k.reasonLogAt = reason.Error(), time.Now().Add(quietWait)
	case time.Now().After(k.reasonLogAt):
		k.reasonLogAt = time.Now().Add(reminderPeriod)
		k.Logger.Warn("waiting for the cluster", "reason", reason)
	}
}

func (k *keeper) keepUp(ctx context.Context) {
	k.isFounder = false
	for pause := idlePause; syncx.Sleep(ctx, pause); {
		reached, err := k.round(ctx)
		if _, isFinal := errors.AsType[refusal](err); isFinal {
			k.OnRemoved()
			return
		}
		k.explain(err)
		pause = idlePause
		if reached == changing && err == nil {
			pause = busyPause
		}
	}
}

// round reads who is in the cluster, and makes at most one change.
func (k *keeper) round(ctx context.Context) (outcome, error) {
	v, err := readView(ctx, k.roster)
	if err != nil {
		return noMajority, k.lookForMajority(ctx)
	}
	own := k.current()
	if time.Since(k.surveyed) > surveyPeriod {
		k.surveyed = time.Now()
		f := k.hello().judge(k.survey(ctx, union(k.List, v.enrolled())))
		if len(f.latest.Lineage) > len(own.Lineage) {
			return noMajority, k.follow(ctx, f.latest)
		}
	}
	k.setEndpoints(v.voters())
	own.Voters, own.Servers, own.Known = v.voters(), v.enrolled(), union(own.Known, v.enrolled())
	_ = k.save(ctx, own) // The folder's engine logs a failing disk, and the next round tries again.

	if v.servers[k.Address].Value.Folder != k.FolderID {
		return changing, v.enrol(ctx, k.roster, k.Address, enrolment{Folder: k.FolderID})
	}
	next := v.nextChange(k.standing(v))
	err = k.apply(ctx, v, next)
	isServing := v.memberAt(k.Address) == nil || k.report().Serves
	if next != stay && next != resign || !isServing || k.isFounder && v.vacancies() > 0 {
		return changing, err
	}
	return steady, err
}

// lookForMajority asks every server that it knows of who votes now. It returns whom this one is waiting for.
func (k *keeper) lookForMajority(ctx context.Context) error {
	own := k.hello()
	answers := k.survey(ctx, union(k.List, own.Known))
	f := own.judge(answers)
	if err := k.follow(ctx, f.latest); err != nil {
		return err
	}
	return fmt.Errorf("no majority of the voters %v is there: %s; if it is lost for good, see `nextid cluster rebuild`",
		f.latest.Voters, own.whyNoMajority(f.latest.Voters, answers))
}
