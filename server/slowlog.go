package server

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const (
	// An entry keeps as much of its request as Redis's does.
	slowWords, slowWordBytes = 32, 128
	// A command that stays on its event loop is short by design, and reading the clock would cost as much as
	// the command. So those are timed only under a threshold that is lower than this.
	quickCommand = 5 * time.Millisecond

	redacted = "(redacted)"
)

// SlowLog is the settings of SLOWLOG.
type SlowLog struct {
	// A command that takes Threshold or longer is logged. A negative one turns the log off.
	Threshold time.Duration
	// Length is how many entries are kept.
	Length int
}

type slowLog struct {
	SlowLog
	isOn, timesAll bool

	mu      sync.Mutex
	entries []slowEntry // oldest first
	nextID  int64
}

type slowEntry struct {
	id            int64
	at            time.Time
	took          time.Duration
	words         []string
	nameWords     int
	address, name string
}

func newSlowLog(settings SlowLog) *slowLog {
	isOn := settings.Threshold >= 0 && settings.Length > 0
	return &slowLog{SlowLog: settings, isOn: isOn, timesAll: isOn && settings.Threshold < quickCommand}
}

// observe takes a request that has run. As in Redis, a wait that the client asked for is not slowness.
func (l *slowLog) observe(s *session, cmd *command.Command, words [][]byte, took time.Duration) {
	if !l.isOn || took < l.Threshold || s.waited && cmd.Access.Categories.Has(category.Blocking) {
		return
	}
	entry := slowEntry{
		at: time.Now(), took: took, words: abridge(words), nameWords: cmd.NameWords(),
		address: s.remote, name: s.currentLabels().name,
	}
	if cmd.Flags.Has(command.NoAuth) || cmd.Access.Categories.Has(category.Admin) {
		entry.words = entry.withoutArguments() // A password may be anywhere in a request that is malformed.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.id = l.nextID
	l.nextID++
	l.entries = append(l.entries, entry)
	l.entries = l.entries[max(0, len(l.entries)-l.Length):]
}

func abridge(words [][]byte) []string {
	kept := make([]string, min(len(words), slowWords))
	for i, word := range words[:len(kept)] {
		kept[i] = string(word[:min(len(word), slowWordBytes)])
		if len(word) > slowWordBytes {
			kept[i] += fmt.Sprintf("... (%d more bytes)", len(word)-slowWordBytes)
		}
	}
	if len(words) > slowWords {
		kept[slowWords-1] = fmt.Sprintf("... (%d more arguments)", len(words)-slowWords+1)
	}
	return kept
}

func (e *slowEntry) withoutArguments() []string {
	return slices.Concat(e.words[:e.nameWords], slices.Repeat([]string{redacted}, len(e.words)-e.nameWords))
}

var slowCountArg = &command.Arg{
	Name: "count", Kind: command.Integer, Optional: true, Min: -1, Max: math.MaxInt64,
	Invalid: command.Errorf("count should be greater than or equal to -1"),
}

func (l *slowLog) command() command.Spec {
	return command.Spec{
		Name:    "SLOWLOG",
		Summary: "Shows the commands that took long on this server.",
		Subcommands: []command.Spec{{
			Name:    "GET",
			Summary: "Gives an array of the latest slow commands, newest first: 10 by default, and all for -1.",
			Details: "Each is `[id, unix-seconds, microseconds, words, address, name]`. " +
				"See [Slow commands](operations.md#slow-commands).",
			Args:   []*command.Arg{slowCountArg},
			Access: command.In(category.Operator).ChecksAtRunTime(),
			Run:    l.get,
		}, {
			Name:    "LEN",
			Summary: "Counts the entries.",
			Access:  forOperator,
			Run:     l.count,
		}, {
			Name:    "RESET",
			Summary: "Forgets the entries, and answers OK.",
			Access:  forOperator,
			Run:     l.reset,
		}},
	}
}

func (l *slowLog) get(call *command.Call) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	entries, reply := l.latest(call.IntOr(slowCountArg, 10)), call.Reply
	seesData := call.PermitsAllKeys(command.ToRead)
	reply.Array(len(entries))
	for _, e := range slices.Backward(entries) {
		if !seesData {
			e.words = e.withoutArguments()
		}
		if err := call.Reserve(len(e.words) * 2 * slowWordBytes); err != nil {
			return err
		}
		reply.Array(6)
		reply.Int(e.id)
		reply.Int(e.at.Unix())
		reply.Int(e.took.Microseconds())
		reply.Array(len(e.words))
		for _, word := range e.words {
			reply.Text(word)
		}
		reply.Text(e.address)
		reply.Text(e.name)
	}
	return nil
}

// latest takes -1 for all.
func (l *slowLog) latest(count int64) []slowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	if count < 0 || count > int64(len(l.entries)) {
		return slices.Clone(l.entries)
	}
	return slices.Clone(l.entries[len(l.entries)-int(count):])
}

func (l *slowLog) count(call *command.Call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	call.Reply.Int(int64(len(l.entries)))
	return nil
}

func (l *slowLog) reset(call *command.Call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
	call.Reply.OK()
	return nil
}
