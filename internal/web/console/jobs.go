package console

import (
	"encoding/json"
	"net/url"
	"strconv"
)

const largestGraph = 1000

func listJobs(a *asker, query url.Values) (json.RawMessage, error) {
	queue, state := query.Get("queue"), query.Get("state")
	cursor, ids, err := a.list("JOB.LIST", queue, state, cursorIn(query), "COUNT", strconv.Itoa(pageSize))
	if err != nil {
		return nil, err
	}
	return encode(listing{cursor, a.rows(brief, "JOB.INFO", ids)}), nil
}

// describeJob cuts the payload and the result short, unless asked not to, and then adds their sizes.
func describeJob(a *asker, query url.Values) (json.RawMessage, error) {
	info, err := a.ask(whole, "JOB.INFO", query.Get("id"))
	if err != nil || query.Has("whole") {
		return info, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(info, &fields); err != nil {
		return nil, err
	}
	for _, name := range []string{"payload", "result"} {
		value, err := parseText(fields[name])
		if err != nil || len(value) <= lengthy { // It may be null.
			continue
		}
		fields[name+"_bytes"] = encode(len(value))
		if fields[name], err = value.excerpt(lengthy); err != nil {
			return nil, err
		}
	}
	return encode(fields), nil
}

// describeGraph gives a job and those that it is joined to, the nearest first, up to a count.
func describeGraph(a *asker, query url.Values) (json.RawMessage, error) {
	var graph struct {
		Rows []row `json:"rows"`
		// More is how many others those are known to be joined to.
		More int `json:"more"`
	}
	found, isFound := []string{query.Get("id")}, map[string]bool{query.Get("id"): true}
	count := min(max(number(query.Get("count")), 1), largestGraph)
	for len(graph.Rows) < min(len(found), count) {
		for _, job := range a.rows(brief, "JOB.INFO", found[len(graph.Rows):min(len(found), count)]) {
			graph.Rows = append(graph.Rows, job)
			for _, id := range relativesOf(job) {
				if !isFound[id] {
					found, isFound[id] = append(found, id), true
				}
			}
		}
	}
	graph.More = len(found) - len(graph.Rows)
	return encode(graph), nil
}

func relativesOf(job row) (ids []string) {
	var info struct {
		Parents  []struct{ ID string }
		Children []string
	}
	_ = json.Unmarshal(job.Info, &info) // A job that the user may not see leads nowhere.
	for _, parent := range info.Parents {
		ids = append(ids, parent.ID)
	}
	return append(ids, info.Children...)
}
