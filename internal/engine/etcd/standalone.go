package etcd

import "errors"

// A Standalone is an Engine with a Client of its own, for work that is done outside a server.
type Standalone struct {
	*Engine
	Client *Client
}

// Open returns a Standalone that connects when it is first used.
func Open(options Options, engineOptions EngineOptions) Standalone {
	client := NewClient(options)
	return Standalone{New(client, engineOptions), client}
}

// Close closes the Engine, and then the Client.
func (s Standalone) Close() error { return errors.Join(s.Engine.Close(), s.Client.Close()) }
