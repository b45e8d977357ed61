package console

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

const pageSize = 10

// A view is one part of the page.
type view func(*asker, url.Values) (json.RawMessage, error)

var views = map[string]view{
	"info":      direct("INFO"),
	"nodes":     listNodes,
	"queues":    direct("JOB.STATS"),
	"queue":     direct("JOB.STATS", "queue"),
	"schedules": direct("CRON.LIST"),
	"link":      direct("LINK.INFO", "key"),
	"id":        decodeID,
	"job":       describeJob,
	"jobs":      listJobs,
	"graph":     describeGraph,
	"links":     listLinks,
	"sequences": sequences.list,
	"filters":   filters.list,
	"locks":     locks.list,
}

// A listing is one page of something whose length is not known. Its Cursor leads to the next, or is 0.
type listing struct {
	Cursor string `json:"cursor"`
	Rows   []row  `json:"rows"`
}

// direct passes the named parameters to a command.
func direct(name string, parameters ...string) view {
	return func(a *asker, query url.Values) (json.RawMessage, error) {
		words := []string{name}
		for _, parameter := range parameters {
			words = append(words, query.Get(parameter))
		}
		return a.ask(whole, words...)
	}
}

// options turns each of the named parameters that is given into an option of that name.
func options(query url.Values, names ...string) (words []string) {
	for _, name := range names {
		if value := query.Get(name); value != "" {
			words = append(words, strings.ToUpper(name), value)
		}
	}
	return words
}

// number gives 0 for what is not one.
func number(digits string) int {
	n, _ := strconv.ParseUint(digits, 10, 30)
	return int(n)
}

func cursorIn(query url.Values) string { return cmp.Or(query.Get("cursor"), "0") }

// listNodes gives the roles only to a user who may run NODES.
func listNodes(a *asker, _ url.Values) (_ json.RawMessage, err error) {
	var shown struct {
		Rows  json.RawMessage      `json:"rows"`
		Roles map[uuid.UUID]string `json:"roles,omitempty"`
	}
	shown.Rows, err = a.ask(whole, "NODES")
	if err != nil {
		return nil, err
	}
	if a.Roles != nil {
		shown.Roles = a.Roles(a.ctx)
	}
	return encode(shown), nil
}

func decodeID(a *asker, query url.Values) (json.RawMessage, error) {
	words := []string{"DECODEID", strings.TrimSpace(query.Get("id"))}
	return a.ask(whole, append(words, options(query, "format", "layout", "epoch")...)...)
}
