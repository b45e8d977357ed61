package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const longestLabel = 256

// identity is what CLIENT LIST, on another connection, may read of a session.
type identity struct {
	remote, local string
	connected     time.Duration // as Server.uptime gives it

	labelsMu sync.Mutex
	labels   labels
}

type labels struct {
	name, library, libraryVersion string
	protocol                      int64
	isSubscriber                  bool
	user                          string // empty before a login

	// These tell a reload what the connection is doing.
	waiting        command.Step
	isLoadingUsers bool
}

// shownUser is the name under which the connection is listed. As in Redis, it is the default before a login.
func (l labels) shownUser() string { return cmp.Or(l.user, acl.DefaultUser) }

func (l labels) flags() string {
	if l.isSubscriber {
		return "P"
	}
	return "N"
}

func (i *identity) describe(change func(*labels)) {
	i.labelsMu.Lock()
	defer i.labelsMu.Unlock()
	change(&i.labels)
}

func (i *identity) currentLabels() labels {
	i.labelsMu.Lock()
	defer i.labelsMu.Unlock()
	return i.labels
}

var errNoCaching = command.Errorf("client-side caching is not supported: this server sends no invalidations")

var (
	clientNameArg = &command.Arg{Name: "name"}
	attributeArg  = &command.Arg{Name: "attribute", Kind: command.Choice, Choices: []string{"LIB-NAME", "LIB-VER"}}
	valueArg      = &command.Arg{Name: "value"}
	trackingArg   = &command.Arg{Name: "status", Kind: command.Choice, Choices: []string{"ON", "OFF"}}
	optInArg      = command.NewFlag("OPTIN")
	cachingArg    = &command.Arg{Name: "mode", Kind: command.Choice, Choices: []string{"YES", "NO"}}
)

func clientCommand() command.Spec {
	return command.Spec{
		Name:    "CLIENT",
		Summary: "Names, lists and closes connections.",
		Subcommands: []command.Spec{{
			Name:    "ID",
			Summary: "Gives the connection's number.",
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     clientID,
		}, {
			Name:    "SETNAME",
			Summary: "Names the connection, for CLIENT LIST.",
			Args:    []*command.Arg{clientNameArg},
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     clientSetName,
		}, {
			Name:    "GETNAME",
			Summary: "Gives the connection's name, or null.",
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     clientGetName,
		}, {
			Name:    "SETINFO",
			Summary: "Records the client library's name or version, for CLIENT LIST.",
			Args:    []*command.Arg{attributeArg, valueArg},
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     clientSetInfo,
		}, {
			Name:    "INFO",
			Summary: "Describes this connection, as a line of CLIENT LIST.",
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     func(call *command.Call) error { return listClients(call, []*session{sessionOf(call)}) },
		}, {
			Name:    "LIST",
			Summary: "Describes each connection on a line.",
			Access:  command.In(category.Operator | category.Connection).TouchesNothing(),
			Run:     clientList,
		}, killCommand(), {
			Name:    "TRACKING",
			Summary: "Accepts `ON OPTIN`, which some clients send when they connect, and `OFF`.",
			Args:    []*command.Arg{trackingArg, optInArg, command.NewFlag("NOLOOP")},
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     clientTracking,
		}, {
			Name:    "CACHING",
			Summary: "Is refused, as is a transaction that follows it, so that no client caches a stale value.",
			Args:    []*command.Arg{cachingArg},
			Access:  slowConnection,
			Flags:   command.OnConnection,
			Run:     clientCaching,
		}},
	}
}

func clientID(call *command.Call) error {
	call.Reply.Int(int64(call.ID()))
	return nil
}

// checkLabel refuses text that would break a line of CLIENT LIST.
func checkLabel(label []byte) error {
	if len(label) > longestLabel {
		return command.Errorf("Client names and attributes may have at most %d bytes.", longestLabel)
	}
	if slices.ContainsFunc(label, func(b byte) bool { return b <= ' ' || b > '~' }) {
		return command.Errorf("Client names cannot contain spaces, newlines or special characters.")
	}
	return nil
}

func setLabel(call *command.Call, arg *command.Arg, field func(*labels) *string) error {
	if err := checkLabel(call.Bytes(arg)); err != nil {
		return err
	}
	sessionOf(call).describe(func(l *labels) { *field(l) = call.Text(arg) })
	call.Reply.OK()
	return nil
}

func clientSetName(call *command.Call) error {
	return setLabel(call, clientNameArg, func(l *labels) *string { return &l.name })
}

func clientSetInfo(call *command.Call) error {
	if call.Choice(attributeArg) == "LIB-NAME" {
		return setLabel(call, valueArg, func(l *labels) *string { return &l.library })
	}
	return setLabel(call, valueArg, func(l *labels) *string { return &l.libraryVersion })
}

func clientGetName(call *command.Call) error {
	call.Reply.TextOrNull(sessionOf(call).currentLabels().name)
	return nil
}

func clientList(call *command.Call) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	return listClients(call, sessionOf(call).server.liveSessions())
}

func listClients(call *command.Call, sessions []*session) error {
	now := sessionOf(call).server.uptime()
	var lines strings.Builder
	for _, s := range sessions {
		lines.WriteString(s.infoLine(now) + "\n")
	}
	call.Reply.Verbatim(lines.String())
	return nil
}

// infoLine may be called from any goroutine.
func (s *session) infoLine(now time.Duration) string {
	labels := s.currentLabels()
	lastCommand, lastActive := s.meter.lastSeen()
	age, idle := now-s.connected, now-max(lastActive, s.connected)
	const format = "id=%d addr=%s laddr=%s name=%s age=%d idle=%d " +
		"flags=%s db=0 cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s"
	return fmt.Sprintf(format, s.id, s.remote, s.local, labels.name, age/time.Second, idle/time.Second,
		labels.flags(), lastCommand, labels.shownUser(), labels.protocol, labels.library, labels.libraryVersion)
}

func clientTracking(call *command.Call) error {
	if call.Choice(trackingArg) == "ON" && !call.Has(optInArg) {
		return errNoCaching
	}
	call.Reply.OK()
	return nil
}

func clientCaching(call *command.Call) error {
	sessionOf(call).wantsCaching = true
	return errNoCaching
}
