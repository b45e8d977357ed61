package command

// A Login is who a caller claims to be. An empty User is the default user.
type Login struct {
	User     string
	Password []byte
}

// A Caller runs commands for someone who has no RESP connection, such as a request to the HTTP API
// or from the status page. The commands are checked, limited and counted as a connection's are.
type Caller interface {
	// Call logs in and runs one command. Its reply is in RESP3.
	Call(login Login, words [][]byte) (reply []byte, err error)
}

// NeedsConnection reports whether the command is about the connection that sends it, so that a [Caller] refuses it.
func (c *Command) NeedsConnection() bool { return c.Flags.Has(NoAuth | NotQueued | OnConnection) }
