package server

import (
	"math"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// redisVersion is the Redis whose commands ours match. Clients choose commands
// by it, and from 8.4 on some would choose ones that we lack.
const redisVersion = "7.2.0"

var (
	errWrongPass = command.WrongPassword.Errorf("invalid username-password pair or user is disabled.")
	errNoProto   = command.Code("NOPROTO").Errorf("unsupported protocol version")
	errHelloAuth = command.NotLoggedIn.Errorf("HELLO must be called with the client already authenticated, " +
		"or with its option AUTH <user> <pass>")
	errNoPassword = command.Errorf("AUTH <password> called without any password configured for the default user. " +
		"Are you sure your configuration is correct?")
)

var (
	messageArg         = &command.Arg{Name: "message"}
	optionalMessageArg = &command.Arg{Name: "message", Optional: true}
	databaseArg        = &command.Arg{Name: "index", Kind: command.Integer}
	usernameArg        = &command.Arg{Name: "username", Optional: true}
	passwordArg        = &command.Arg{Name: "password"}
	helloNameArg       = &command.Arg{Name: "clientname", Token: "SETNAME"}
	helloAuthArg       = &command.Arg{
		Name: "auth", Token: "AUTH", Kind: command.Block,
		Parts: []*command.Arg{{Name: "username"}, {Name: "password"}},
	}
	protocolArg = &command.Arg{
		Name: "protover", Kind: command.Integer, Optional: true,
		Invalid: command.Errorf("Protocol version is not an integer or out of range"),
	}
)

var (
	fastConnection = command.In(category.Fast | category.Connection).TouchesNothing()
	slowConnection = command.In(category.Slow | category.Connection).TouchesNothing()
)

func connectionCommands() command.Family {
	return command.Family{
		Group: "connection",
		Light: true,
		Title: "Connection",
		Specs: []command.Spec{{
			Name:    "PING",
			Summary: "Answers PONG, or the message.",
			Args:    []*command.Arg{optionalMessageArg},
			Flags:   command.WhileSubscribed,
			Access:  fastConnection,
			Run:     ping,
		}, {
			Name:    "ECHO",
			Summary: "Answers the message.",
			Args:    []*command.Arg{messageArg},
			Access:  fastConnection,
			Run:     func(call *command.Call) error { return echo(call, call.Bytes(messageArg)) },
		}, {
			Name:    "HELLO",
			Summary: "Chooses RESP2 or RESP3, and describes the server.",
			Args:    []*command.Arg{protocolArg, helloAuthArg, helloNameArg},
			// Its errors must not quote a stray word, which could be a password.
			Flags:  command.NoAuth | command.NoMulti | command.LikeRedis,
			Access: fastConnection,
			Run:    hello,
		}, {
			Name:    "AUTH",
			Summary: "Logs in as a user, which is `default` if none is named.",
			Args:    []*command.Arg{usernameArg, passwordArg},
			Flags:   command.NoAuth | command.NoMulti | command.LikeRedis,
			// Too many words are a syntax error in Redis.
			MaxWords: math.MaxInt,
			Access:   fastConnection,
			Run:      auth,
		}, {
			Name:    "SELECT",
			Summary: "Accepts database 0, the only one.",
			Args:    []*command.Arg{databaseArg},
			Flags:   command.LikeRedis | command.OnConnection,
			Access:  fastConnection,
			Run:     selectDatabase,
		}, {
			Name:    "RESET",
			Summary: "Returns the connection to its first state.",
			Flags:   command.NoAuth | command.NotQueued | command.WhileSubscribed,
			Access:  fastConnection,
			Run:     reset,
		}, {
			Name:    "QUIT",
			Summary: "Answers OK and closes the connection.",
			Flags:   command.NoAuth | command.NotQueued | command.WhileSubscribed,
			Access:  fastConnection,
			Run:     quit,
		}, clientCommand()},
	}
}

func ping(call *command.Call) error {
	if s, isSession := call.Client.(*session); isSession && s.isListening() {
		call.Reply.Array(2)
		call.Reply.Text("pong")
		return echo(call, call.Bytes(optionalMessageArg))
	}
	if call.Has(optionalMessageArg) {
		return echo(call, call.Bytes(optionalMessageArg))
	}
	call.Reply.Status("PONG")
	return nil
}

func echo(call *command.Call, message []byte) error {
	if err := call.Reserve(command.BulkSize(len(message))); err != nil {
		return err
	}
	call.Reply.Bytes(message)
	return nil
}

func hello(call *command.Call) error {
	s := sessionOf(call)
	protocol := call.IntOr(protocolArg, s.protocol())
	if protocol != 2 && protocol != 3 {
		return errNoProto
	}
	if err := checkLabel(call.Bytes(helloNameArg)); err != nil {
		return err
	}
	if pair := call.List(helloAuthArg); pair != nil {
		if err := s.authenticate(string(pair[0]), pair[1]); err != nil {
			return err
		}
	}
	if !s.authenticated {
		return errHelloAuth
	}
	if call.Has(helloNameArg) {
		s.describe(func(l *labels) { l.name = call.Text(helloNameArg) })
	}
	s.setProtocol(protocol)

	reply := call.Reply
	reply.Map(7)
	reply.TextField("server", "nextid")
	reply.TextField("version", redisVersion)
	reply.IntField("proto", protocol)
	reply.IntField("id", int64(s.id))
	reply.TextField("mode", s.server.mode())
	reply.TextField("role", "master")
	reply.Text("modules")
	reply.Array(0)
	return nil
}

func (s *session) protocol() int64 {
	if s.reply.RESP3 {
		return 3
	}
	return 2
}

func (s *session) setProtocol(version int64) {
	s.reply.RESP3 = version == 3
	if s.subscriber != nil {
		s.takeMessages() // Those in the old protocol must come before the reply.
	}
	s.describe(func(l *labels) { l.protocol = version })
}

func auth(call *command.Call) error {
	s, user := sessionOf(call), acl.DefaultUser
	if call.Has(usernameArg) {
		user = call.Text(usernameArg)
	} else if s.server.users.Load().IsOpen() {
		return errNoPassword
	}
	if err := s.authenticate(user, call.Bytes(passwordArg)); err != nil {
		return err
	}
	call.Reply.OK()
	return nil
}

// authenticate is logIn for AUTH and HELLO.
func (s *session) authenticate(name string, password []byte) error {
	err := s.logIn(name, password)
	if err != nil {
		s.noteBadLogin(name, string(s.call.Words[0]))
	}
	return err
}

func selectDatabase(call *command.Call) error {
	if call.Int(databaseArg) != 0 {
		return command.Errorf("DB index is out of range")
	}
	call.Reply.OK()
	return nil
}

func reset(call *command.Call) error {
	s := sessionOf(call)
	s.endTransaction()
	s.unsubscribeAll()
	s.setProtocol(2)
	s.describe(func(l *labels) { l.name = "" })
	s.logOut()
	s.wantsCaching = false
	call.Reply.Status("RESET")
	return nil
}

func quit(call *command.Call) error {
	sessionOf(call).quitting = true
	call.Reply.OK()
	return nil
}
