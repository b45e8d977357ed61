package transact

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A fixture is a Runner with a few commands, on a fake clock. A request is words, and several are parted by semicolons.
type fixture struct {
	*Runner
	t        *testing.T
	disk     *testkit.Disk
	store    enginetest.Subject
	registry *command.Registry

	// object stands for a filter. NOTE adds to it, after the commit.
	object  string
	lock    Lock
	counted atomic.Int64
	unmet   precondition
}

func inBubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		f := newFixture(t, enginetest.OpenLocal(t, enginetest.LocalOptions(disk, nil)))
		f.disk = disk
		synctest.Wait()
		test(t, f)
	})
}

func newFixture(t *testing.T, e engine.Engine) *fixture {
	keys := keyspace.New(keyspace.Options{Engine: e, Clock: clock.New(clock.Machine{}), Logger: testkit.Quiet})
	f := &fixture{Runner: New(Options{Keys: keys}), t: t, store: enginetest.Subject{Engine: e, T: t}}
	f.lock.Log = &enginetest.Log{Sync: func() error { return nil }}
	f.registry = command.NewRegistry(
		command.Family{Scope: KeyScope, Specs: f.commands()},
		command.Family{Scope: "other", Specs: []command.Spec{spec("OTHER", command.Writes, f.Updating(putOther))}},
	)
	return f
}

func spec(name string, flags command.Flags, run func(*command.Call) error) command.Spec {
	args := []*command.Arg{{Name: "key", Kind: command.Key}, {Name: "word", Optional: true, Multiple: true}}
	return command.Spec{Name: name, Flags: flags, Args: args, Run: run}
}

var errRefused = command.Errorf("refused")

func (f *fixture) commands() []command.Spec {
	const onObject = command.Writes | command.AtOwner
	return []command.Spec{
		spec("GET", 0, f.Viewing(get)),
		spec("SET", command.Writes, f.Updating(set)),
		spec("BRIEF", command.Writes, f.Updating(putting(keyspace.String, 1000))),
		spec("FILTER", command.Writes, f.Updating(putting(keyspace.Filter, 0))),
		spec("DEL", command.Writes, f.Updating(del)),
		spec("KEYS", 0, f.Viewing(listKeys)),
		spec("WATCH", 0, func(*command.Call) error { return nil }),
		spec("NOTE", onObject, f.Viewing(f.note)),
		spec("AT", onObject, f.Viewing(runAt)),
		spec("NEED", command.Writes, f.Updating(f.need)),
		spec("ALONE", 0, alone),
		spec("NEST", command.Writes, f.Updating(f.nest)),
		spec("FAIL", command.Writes, f.Updating(func(call *command.Call, tx *Tx) error {
			return errors.Join(f.nest(call, tx), errRefused)
		})),
		spec("PANIC", command.Writes, f.Updating(func(*command.Call, *Tx) error { panic("a bug") })),
		spec("COUNT", command.Writes, func(call *command.Call) error {
			err := f.Update(call, set)
			if err == nil {
				Afterwards(call, func() { f.counted.Add(1 + int64(call.Repeats())) })
			}
			return err
		}),
	}
}

func get(call *command.Call, tx *Tx) error {
	if record := tx.Keys.Get(call.Words[1]); record.Exists() {
		call.Reply.Status(string(record.Value))
	} else {
		call.Reply.Status("none")
	}
	return nil
}

var set = putting(keyspace.String, 0)

func putting(kind keyspace.Kind, life keyspace.Time) Body {
	return func(call *command.Call, tx *Tx) error {
		record := keyspace.Record{Kind: kind, Value: call.Words[len(call.Words)-1]}
		if life > 0 {
			record.Deadline = tx.Now() + life
		}
		call.Reply.OK()
		return tx.Keys.Put(call.Words[1], record)
	}
}

func del(call *command.Call, tx *Tx) error {
	tx.Keys.Delete(call.Words[1])
	call.Reply.OK()
	return nil
}

func listKeys(call *command.Call, tx *Tx) error {
	var names []string
	tx.Keys.Scan(0, 1000, func(name string, _ keyspace.Kind) { names = append(names, name) })
	slices.Sort(names)
	call.Reply.Status(fmt.Sprint(names))
	return nil
}

func putOther(call *command.Call, tx *Tx) error {
	tx.Put("other/"+string(call.Words[1]), nil)
	call.Reply.OK()
	return nil
}

func (f *fixture) note(call *command.Call, tx *Tx) error {
	word := string(call.Words[1])
	tx.Then(func(call *command.Call) error {
		f.object += word
		Afterwards(call, func() { f.counted.Add(1) })
		call.Reply.Status(f.object)
		return nil
	}, &f.lock)
	return nil
}

// nest runs the rest of its words as a script would.
func (f *fixture) nest(call *command.Call, tx *Tx) error {
	nested := tx.Nested(call)
	err := nested.Run(f.registry.Named(string(call.Words[1])), call.Words[1:])
	call.Reply.Buffer = append(call.Reply.Buffer, nested.Reply.Buffer...)
	return err
}

func alone(call *command.Call) error {
	isAlone, err := Alone(call)
	call.Reply.Status(fmt.Sprint(isAlone))
	return err
}

// A precondition is met by so many calls.
type precondition struct{ left atomic.Int64 }

func (*precondition) Error() string { return "unmet" }

func (p *precondition) Meet(context.Context) error {
	p.left.Add(-1)
	return nil
}

func (f *fixture) need(call *command.Call, tx *Tx) error {
	if err := set(call, tx); err != nil || f.unmet.left.Load() == 0 {
		return err
	}
	if string(call.Words[2]) == "returned" {
		return &f.unmet
	}
	tx.Fail(&f.unmet)
	return nil
}

// A peer answers each step with its own name.
type peer string

func (p peer) Forward(_ *command.Call, steps []command.Step, isolated bool) error {
	for i := range steps {
		steps[i].Reply, steps[i].Err = fmt.Appendf(nil, "+%s:%t\r\n", p, isolated), nil
	}
	return nil
}

// Route knows only the keys that are named after the peer.
func (p peer) Route(name []byte, _ bool) Server {
	if string(name) == string(p) {
		return p
	}
	return nil
}

func (peer) Relay(*command.Call) bool { return false }

func (peer) Gather(_ context.Context, places []Place) error {
	return command.Code(fmt.Sprint("GATHER", len(places))).Errorf("refused")
}

func runAt(call *command.Call, tx *Tx) error {
	call.Reply.OK()
	if string(call.Words[1]) == "here" {
		return tx.RunAt(Place{})
	}
	return tx.RunAt(Place{Server: peer(call.Words[1])})
}

// A client may block unless it is on a loop.
type client struct {
	command.Client
	onLoop bool
	held   engine.Commit
}

func (c *client) Block() (context.Context, error) {
	if c.onLoop {
		return nil, command.ErrMustBlock
	}
	return context.Background(), nil
}

func (*client) User() *command.User { return nil }
func (*client) IsPeer() bool        { return false }
func (*client) Repeats() int        { return 100 }

func (c *client) After(log command.Log, position uint64) {
	c.held = engine.Commit{Log: log, Position: position}
}

func newCall(c *client) *command.Call { return &command.Call{Client: c, Reply: new(command.Reply)} }

func (f *fixture) steps(requests string) (steps []command.Step) {
	for request := range strings.SplitSeq(requests, ";") {
		if words := bytes.Fields([]byte(request)); len(words) > 0 {
			steps = append(steps, command.Step{Command: f.registry.Named(string(words[0])), Words: words})
		}
	}
	return steps
}

// show writes replies without their framing, and an error as its code.
func show(err error, steps ...command.Step) string {
	switch {
	case errors.Is(err, command.ErrChanged):
		return "changed"
	case errors.Is(err, command.ErrMustBlock):
		return "blocks"
	case err != nil:
		return string(command.CodeOf(err))
	}
	var shown []string
	for _, step := range steps {
		shown = append(shown, strings.Trim(string(step.Reply), "+\r\n"))
		if step.Err != nil {
			shown[len(shown)-1] += show(step.Err)
		}
	}
	return strings.Join(shown, " ")
}

func (f *fixture) runOn(call *command.Call, request string) string {
	step := f.steps(request)[0]
	call.Reply.Truncate(0)
	err := call.Run(step.Command, step.Words)
	return show(err, command.Step{Reply: call.Reply.Buffer})
}

// do runs each request by itself.
func (f *fixture) do(requests string) string {
	var replies []string
	for request := range strings.SplitSeq(requests, ";") {
		replies = append(replies, f.runOn(newCall(&client{}), request))
	}
	return strings.Join(replies, " ")
}

func (f *fixture) multi(requests string, watches ...command.Watch) string {
	steps := f.steps(requests)
	return show(f.Transact(newCall(&client{}), steps, watches), steps...)
}

// together shows only the steps that a pipeline takes.
func (f *fixture) together(requests string) string {
	taken, err := f.Pipeline(newCall(&client{}), slices.Values(f.steps(requests)))
	return show(err, taken...)
}

func (f *fixture) tryWatch(key string) ([]command.Watch, error) {
	call, step := newCall(&client{}), f.steps("WATCH " + key)[0]
	call.Command, call.Words = step.Command, step.Words
	return f.Watch(call)
}

func (f *fixture) watch(key string) command.Watch {
	watches, err := f.tryWatch(key)
	testkit.Must(f.t, err)
	f.t.Cleanup(watches[0].Close)
	return watches[0]
}

func (f *fixture) expect(got, want string) {
	f.t.Helper()
	testkit.Equal(f.t, got, want)
}

// start returns once a function has ended, or waits for something.
func start(run func(string) string, requests string) <-chan string {
	defer synctest.Wait()
	reply := make(chan string, 1)
	go func() { reply <- run(requests) }()
	return reply
}

// holdSyncs keeps commits from becoming durable until it is undone.
func (f *fixture) holdSyncs() (undo func()) {
	held, release := context.WithCancel(f.t.Context())
	f.disk.BeforeSync.Store(new(func(string) { <-held.Done() }))
	return func() {
		release()
		synctest.Wait()
	}
}

func (f *fixture) isOpen() bool {
	_, isOpen := f.lock.Open()
	return isOpen
}
