package sentinel

import (
	"cmp"
	"net"
	"slices"
)

// Health is how much a server can do. More is better.
type Health int

// The degrees of health.
const (
	// Down issues no IDs, is stopping, or does not answer.
	Down Health = iota
	// IDsOnly cannot reach the store, and issues IDs from what it has reserved.
	IDsOnly
	// Whole takes every command.
	Whole
)

// An Address is where clients reach a server.
type Address struct {
	Host string `json:"host"`
	Port string `json:"port"`
}

func (a Address) String() string { return net.JoinHostPort(a.Host, a.Port) }

// A choice is the master that a sentinel names. One with a higher Epoch was made later.
type choice struct {
	Master Address `json:"master"`
	Epoch  int64   `json:"epoch"`
}

// A status is what a server tells the others of itself.
type status struct {
	Name         string  `json:"name"`
	Address      Address `json:"address"`
	SentinelPort string  `json:"sentinel_port"`
	Health       Health  `json:"health"`
	// Started, in Unix milliseconds, only breaks ties, so a wrong clock does no harm.
	Started int64  `json:"started_ms"`
	Choice  choice `json:"choice"`
}

func bySeniority(a, b status) int {
	return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.Address.String(), b.Address.String()))
}

// healthiest lists the servers that may be named, oldest first. There are none if all are down.
func healthiest(servers []status) []status {
	best := IDsOnly
	for _, server := range servers {
		best = max(best, server.Health)
	}
	fit := slices.DeleteFunc(slices.Clone(servers), func(server status) bool { return server.Health < best })
	slices.SortFunc(fit, bySeniority)
	return fit
}

// choose is a sentinel's next choice. It keeps the last one, and reports false, if no server is ready.
//
// It takes the latest of the choices that name one of the healthiest servers, so that the sentinels come to agree
// and a master stays while it is well. Failing that, it makes a later one.
func choose(self status, others []status) (next choice, isReady bool) {
	servers := append([]status{self}, others...)
	fit := healthiest(servers)
	if len(fit) == 0 {
		return self.Choice, false
	}
	var highest int64
	for _, candidate := range fit {
		for _, server := range servers {
			highest = max(highest, server.Choice.Epoch)
			if server.Choice.Master == candidate.Address && (!isReady || server.Choice.Epoch > next.Epoch) {
				next, isReady = server.Choice, true
			}
		}
	}
	switch {
	case isReady && next.Epoch >= self.Choice.Epoch:
		return next, true
	case !slices.ContainsFunc(others, func(other status) bool { return other.Health > Down }):
		// It may be the one that is cut off, and must not take the others' clients when it is back.
		return choice{Master: self.Address}, true
	}
	return choice{Master: fit[0].Address, Epoch: highest + 1}, true
}
