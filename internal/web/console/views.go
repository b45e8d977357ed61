package console

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const (
	pageSize = "20"
	// A search for links reads this many for each page.
	searchSize = "1000"
	// A filter's owner may be slow, so some keys are asked about at once.
	keysAtOnce = 16
)

// A view is one part of the page.
type view func(*asker, url.Values) (json.RawMessage, error)

var views = map[string]view{
	"info":      direct("INFO"),
	"nodes":     direct("NODES"),
	"queues":    direct("JOB.STATS"),
	"schedules": direct("CRON.LIST"),
	"id":        direct("DECODEID", "id"),
	"job":       direct("JOB.INFO", "id"),
	"sequences": keys("SEQ.INFO", func(s *Source) []string { return s.Sequences() }),
	"filters":   keys("BF.STATS", func(s *Source) []string { return s.Filters() }),
	"locks":     keys("LOCK.INFO", func(s *Source) []string { return s.Locks() }),
	"links": func(a *asker, query url.Values) (json.RawMessage, error) {
		words := []string{"LINK.SCAN", cmp.Or(query.Get("cursor"), "0"), "COUNT", pageSize}
		if text := query.Get("name"); text != "" {
			words = append(words[:3], searchSize, "MATCH", "*"+globEscapes.Replace(text)+"*")
		}
		return a.page("LINK.INFO", words...)
	},
	"jobs": func(a *asker, query url.Values) (json.RawMessage, error) {
		return a.page("JOB.INFO", "JOB.LIST", query.Get("queue"), query.Get("state"), cmp.Or(query.Get("cursor"), "0"), "COUNT", pageSize)
	},
}

var globEscapes = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// direct passes the named parameters to a command.
func direct(name string, parameters ...string) view {
	return func(a *asker, query url.Values) (json.RawMessage, error) {
		words := []string{name}
		for _, parameter := range parameters {
			words = append(words, strings.TrimSpace(query.Get(parameter)))
		}
		return a.ask(words...)
	}
}

// keys describes the key that is asked for, or else a sample.
func keys(describe string, sample func(*Source) []string) view {
	return func(a *asker, query url.Values) (json.RawMessage, error) {
		names := []string{query.Get("name")}
		if names[0] == "" {
			names = slices.DeleteFunc(sample(a.Source), func(name string) bool { return !a.MayRead(a.login.User, name) })
		}
		return encode(listing{Rows: a.rows(describe, names)}), nil
	}
}

type listing struct {
	Cursor string `json:"cursor"`
	Rows   []row  `json:"rows"`
}

type row struct {
	Name  string          `json:"name"`
	Info  json.RawMessage `json:"info"`
	Error string          `json:"error,omitempty"`
}

// page describes each item of a listing.
func (a *asker) page(describe string, list ...string) (json.RawMessage, error) {
	reply, err := a.ask(list...)
	if err != nil {
		return nil, err
	}
	var parts [2]json.RawMessage
	var shown listing
	var names []string
	if err := json.Unmarshal(reply, &parts); err != nil {
		return nil, err
	}
	err = cmp.Or(json.Unmarshal(parts[0], &shown.Cursor), json.Unmarshal(parts[1], &names))
	shown.Rows = a.rows(describe, names)
	return encode(shown), err
}

func (a *asker) rows(describe string, names []string) []row {
	rows := make([]row, len(names))
	var askers sync.WaitGroup
	for first := range min(keysAtOnce, len(names)) {
		askers.Go(func() {
			for i := first; i < len(names); i += keysAtOnce {
				info, err := a.ask(describe, names[i])
				if rows[i] = (row{Name: names[i], Info: info}); err != nil {
					rows[i] = row{Name: names[i], Error: err.Error()}
				}
			}
		})
	}
	askers.Wait()
	return rows
}
