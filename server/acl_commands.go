package server

import (
	"errors"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

var (
	aclUserArg    = &command.Arg{Name: "username"}
	categoryArg   = &command.Arg{Name: "category", Optional: true}
	dryCommandArg = &command.Arg{Name: "command-then-arg", Multiple: true}
	logCountArg   = &command.Arg{Name: "count|RESET", Optional: true}

	forAnyone   = command.In(category.Slow).TouchesNothing()
	forOperator = command.In(category.Operator).TouchesNothing()
)

func (srv *Server) aclCommand() command.Spec {
	return command.Spec{
		Name:    "ACL",
		Summary: "Describes the users, which come only from the `--aclfile`.",
		Subcommands: []command.Spec{{
			Name:    "WHOAMI",
			Summary: "Gives the name of the connection's user.",
			Access:  forAnyone,
			Run:     whoAmI,
		}, {
			Name:    "LIST",
			Summary: "Gives an array with each user's rules, as a line of the file.",
			Details: "Passwords are shown as their hashes. See [Users](users.md).",
			Access:  forOperator,
			Run:     func(call *command.Call) error { return srv.listUsers(call, (*acl.User).String) },
		}, {
			Name:    "USERS",
			Summary: "Gives an array of the users' names.",
			Access:  forOperator,
			Run: func(call *command.Call) error {
				return srv.listUsers(call, func(user *acl.User) string { return user.Name })
			},
		}, {
			Name:    "GETUSER",
			Summary: "Gives a map of a user's rules, or null if there is no such user.",
			Details: "Fields: `flags`, `passwords`, `commands`, `keys`, `channels` and `selectors`.",
			Args:    []*command.Arg{aclUserArg},
			Access:  forOperator,
			Run:     srv.getUser,
		}, {
			Name:    "CAT",
			Summary: "Gives an array of the categories, or of the commands that allowing one allows.",
			Args:    []*command.Arg{categoryArg},
			Access:  forAnyone,
			Run:     srv.listCategory,
		}, {
			Name:    "DRYRUN",
			Summary: "Answers OK if a user may make a request, and otherwise gives the reason. It runs nothing.",
			Details: "It sees only the names in the request, and so not a job's queue or what a script would do.",
			Args:    []*command.Arg{aclUserArg, dryCommandArg},
			Access:  forOperator,
			Run:     srv.dryRun,
		}, {
			Name:    "LOG",
			Summary: "Gives an array of the latest refused requests and logins, newest first, or forgets them.",
			Details: "It gives 10 by default, and keeps 128. Each is a map with Redis's fields.",
			Args:    []*command.Arg{logCountArg},
			Access:  forOperator,
			Run:     srv.denials.list,
		}, {
			Name: "LOAD",
			Summary: "Reads this server's `--aclfile` again, and answers OK. " +
				"A bad file is an error, and changes nothing.",
			Flags:  command.NoMulti,
			Access: forOperator,
			Run:    srv.loadUsers,
		}},
	}
}

func whoAmI(call *command.Call) error {
	call.Reply.Text(sessionOf(call).userName)
	return nil
}

func (srv *Server) listUsers(call *command.Call, describe func(*acl.User) string) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	users := srv.users.Load().All()
	call.Reply.Array(len(users))
	for _, user := range users {
		call.Reply.Text(describe(user))
	}
	return nil
}

func (srv *Server) getUser(call *command.Call) error {
	if user := srv.users.Load().Named(call.Text(aclUserArg)); user != nil {
		user.Describe(call.Reply)
	} else {
		call.Reply.Null()
	}
	return nil
}

func (srv *Server) listCategory(call *command.Call) error {
	names := acl.Categories(srv.registry)
	if call.Has(categoryArg) {
		name := strings.ToLower(call.Text(categoryArg))
		if !slices.Contains(names, name) {
			return command.Errorf("Unknown category '%s'", command.Excerpt(call.Bytes(categoryArg)))
		}
		names = acl.CommandsIn(name, srv.registry)
	}
	call.Reply.Array(len(names))
	for _, name := range names {
		call.Reply.Text(name)
	}
	return nil
}

func (srv *Server) dryRun(call *command.Call) error {
	user, words := srv.users.Load().Named(call.Text(aclUserArg)), call.List(dryCommandArg)
	if user == nil {
		return command.Errorf("User '%s' not found", command.Excerpt(call.Bytes(aclUserArg)))
	}
	cmd, err := srv.registry.Resolve(words)
	if cmd == nil {
		return command.Errorf("Command '%s' not found", command.Excerpt(words[0]))
	}
	if err == nil {
		err = user.Permissions.DryRun(cmd, words)
	}
	if denial, isDenied := errors.AsType[*command.Denial](err); isDenied {
		call.Reply.Text(denial.InFull())
		return nil
	}
	call.Reply.OK()
	return err
}

func (srv *Server) loadUsers(call *command.Call) error {
	if srv.options.LoadUsers == nil {
		return command.Errorf("this server has no ACL file")
	}
	if _, err := call.Block(); err != nil {
		return err
	}
	// If this connection's own user goes, it must still get its reply.
	s := sessionOf(call)
	s.describe(func(l *labels) { l.isLoadingUsers = true })
	err := srv.options.LoadUsers()
	s.describe(func(l *labels) { l.isLoadingUsers = false })
	s.refreshLogin()
	if err != nil {
		return command.Errorf("%v. The users are as they were.", err)
	}
	call.Reply.OK()
	return nil
}
