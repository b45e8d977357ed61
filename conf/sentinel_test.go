package conf

import (
	"strings"
	"testing"
)

func TestSentinelSettings(t *testing.T) {
	for args, want := range map[string]Sentinel{
		"--sentinel-port 26379":                             {Port: 26379, Name: "nextid"},
		"--sentinel-port 1 --sentinel-name My-ids.2":        {Port: 1, Name: "My-ids.2"},
		"--sentinel-port 1 --sentinel-announce ids.example": {Port: 1, Name: "nextid", AnnouncedHost: "ids.example"},
		"--sentinel-port 1 --sentinel-announce [::1]:7000": {
			Port: 1, Name: "nextid", AnnouncedHost: "::1", AnnouncedPort: "7000",
		},
		"--sentinel-port 0 --sentinel-name nextid --port 12": {Name: "nextid"},
	} {
		config, err := Load(strings.Fields(args), nil)
		if err != nil || config.Sentinel != want {
			t.Errorf("%s: got %+v, %v", args, config, err)
		}
	}
	for args, want := range map[string]string{
		"--sentinel-name ids":                           "need a sentinel-port",
		"--sentinel-port 6379":                          "a port of its own",
		"--sentinel-port 1 --port 0 --unixsocket s":     "to send clients to",
		"--sentinel-port 1 --sentinel-name a,b":         "letters, digits",
		"--sentinel-port 1 --sentinel-name=":            "letters, digits",
		"--sentinel-port 1 --sentinel-announce 0.0.0.0": "that clients can reach",
		"--sentinel-port 1 --sentinel-announce a:b":     "that clients can reach",
	} {
		if _, err := Load(strings.Fields(args), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want an error with %q", args, err, want)
		}
	}
}
