package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/httpwire"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

const (
	commandsPath = "/v1/commands"
	openAPIPath  = "/v1/openapi.json"
	// cacheBuster is the parameter that some libraries add to every GET.
	cacheBuster = "_"
)

// A shortcut is a command that has a GET of its own. Its parameters are the arguments of its Spec.
type shortcut struct {
	path, field string
	isList      bool
	*command.Command
	parameters []parameter
	bare       [][]byte // the words of a request with no query
}

type parameter struct {
	name string
	*command.Arg
}

func (p parameter) isRequired() bool { return !p.IsOptional() }

func shortcuts(commands *command.Registry) []*shortcut {
	all := []*shortcut{
		{path: "/v1/id", field: "id", Command: commands.Named("NEXTID")},
		{path: "/v1/ids", field: "ids", isList: true, Command: commands.Named("NEXTIDS")},
	}
	for _, s := range all {
		s.parameters, s.bare = parametersOf(s.Args), [][]byte{[]byte(s.Name)}
	}
	return all
}

// parametersOf names the arguments that have one value each.
func parametersOf(args []*command.Arg) (parameters []parameter) {
	for _, arg := range args {
		switch {
		case arg.Kind == command.OneOf:
			parameters = append(parameters, parametersOf(arg.Parts)...)
		case arg.Kind != command.Flag && arg.Kind != command.Block && !arg.Multiple:
			parameters = append(parameters, parameter{strings.ToLower(cmp.Or(arg.Token, arg.Name)), arg})
		}
	}
	return parameters
}

func ownRoutes(commands *command.Registry) (routes []*route) {
	for _, s := range shortcuts(commands) {
		routes = append(routes, &route{path: s.path, methods: onlyGet, serve: s.serve, fail: failInJSON})
	}
	description := OpenAPI(commands)
	serveDescription := func(x *httpwire.Exchange) (string, error) {
		x.Content = append(x.Content, description...)
		return jsonType, logIn(x)
	}
	return append(routes,
		&route{path: commandsPath, methods: onlyPost, serve: serveCommand, fail: failInJSON},
		&route{path: openAPIPath, methods: onlyGet, serve: serveDescription, fail: failInJSON})
}

func (s *shortcut) serve(x *httpwire.Exchange) (contentType string, err error) {
	words := s.bare
	if _, query := x.Target(); len(query) > 0 || slices.ContainsFunc(s.parameters, parameter.isRequired) {
		if words, err = s.wordsOf(query); err != nil {
			return "", err
		}
	}
	return answerWith(x, s.field, words)
}

// wordsOf refuses what it does not know, since a misspelt option would otherwise be dropped in silence.
func (s *shortcut) wordsOf(query []byte) ([][]byte, error) {
	var args fasthttp.Args
	args.ParseBytes(query)
	values := make([][][]byte, len(s.parameters))
	for name, value := range args.All() {
		at := slices.IndexFunc(s.parameters, func(p parameter) bool { return strings.EqualFold(p.name, string(name)) })
		switch {
		case at >= 0:
			values[at] = append(values[at], value)
		case string(name) != cacheBuster:
			return nil, command.Errorf("unknown parameter '%s'; %s takes %s",
				command.Excerpt(name), s.path, s.parameterNames())
		}
	}
	words := slices.Clip(s.bare)
	for i, p := range s.parameters {
		switch {
		case len(values[i]) > 1:
			return nil, command.Errorf("the parameter %s is given twice", p.name)
		case len(values[i]) == 0 && p.isRequired():
			return nil, command.Errorf("the parameter %s is missing", p.name)
		case len(values[i]) == 1 && p.Token != "":
			words = append(words, []byte(p.Token))
		}
		words = append(words, values[i]...)
	}
	return words, nil
}

func (s *shortcut) parameterNames() string {
	var names []string
	for _, p := range s.parameters {
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

func serveCommand(x *httpwire.Exchange) (contentType string, err error) {
	if _, query := x.Target(); len(query) > 0 {
		return "", command.Errorf("%s takes no parameters; a command's options go in its array", commandsPath)
	}
	if len(x.Body) > smallBody {
		if _, err := x.Block(); err != nil {
			return "", err
		}
	}
	words, err := respjson.Words(x.Body)
	if err != nil {
		return "", err
	}
	return answerWith(x, "result", words)
}

// answerWith runs a command, and makes its reply the one field of an object.
func answerWith(x *httpwire.Exchange, field string, words [][]byte) (contentType string, err error) {
	reply, err := call(x, words)
	if err != nil {
		return "", err
	}
	x.Content = append(append(append(x.Content, `{"`...), field...), `":`...)
	x.Content, err = respjson.AppendReply(x.Content, reply)
	x.Content = append(x.Content, "}\n"...)
	return jsonType, err
}
