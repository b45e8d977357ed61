package server

import "github.com/nextid-project/nextid/internal/command"

// maxWatched is as many keys as one commit can compare.
const maxWatched = 128

var watchedArg = &command.Arg{Name: "key", Kind: command.Key, Multiple: true}

func watch(call *command.Call) error {
	s := sessionOf(call)
	switch {
	case s.multi != nil:
		return command.Errorf("WATCH inside MULTI is not allowed")
	case len(s.watches)+len(call.List(watchedArg)) > maxWatched:
		return command.Errorf("a connection may watch at most %d keys", maxWatched)
	}
	if _, err := call.Block(); err != nil {
		return err
	}
	watches, err := s.server.options.Transactor.Watch(call)
	s.watches = append(s.watches, watches...)
	call.Reply.OK()
	return err
}

func unwatch(call *command.Call) error {
	sessionOf(call).unwatch()
	call.Reply.OK()
	return nil
}

func (s *session) unwatch() {
	for _, w := range s.watches {
		w.Close()
	}
	s.watches = nil
}
