package server

import (
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/testkit"
)

func parseUsers(t *testing.T, text string) *acl.Users {
	users, err := acl.Parse("users.acl", text, "")
	testkit.Must(t, err)
	return users
}

func (f *fixture) dialAs(user string) *testkit.Conn {
	c := f.dial()
	c.Script("AUTH " + user + " any -> +OK")
	return c
}

func (f *fixture) setUsers(text string) { testkit.Must(f.t, f.SetUsers(parseUsers(f.t, text))) }

func expectClosed(t *testing.T, c *testkit.Conn) {
	t.Helper()
	if reply, err := c.Try("PING"); err == nil {
		t.Errorf("the connection is still open, and got %v", reply)
	}
}

func TestReloadEndsOnlyWhatIsNoLongerPermitted(t *testing.T) {
	const before = "user kept on nopass &* +@all\nuser gone on nopass +@all\n" +
		"user off on nopass +@all\nuser less on nopass &* +@all"
	onBothDrivers(t, Options{Users: parseUsers(t, before)}, func(t *testing.T, f *fixture) {
		kept, gone, off := f.dialAs("kept"), f.dialAs("gone"), f.dialAs("off")
		less, inMulti := f.dialAs("less"), f.dialAs("less")
		keptListener, lessListener := f.dialAs("kept"), f.dialAs("less")
		keptListener.Script("SUBSCRIBE a -> […")
		lessListener.Script("SUBSCRIBE a -> […")
		inMulti.Script("MULTI -> +OK\nPING -> +QUEUED\nECHO a -> +QUEUED")

		f.setUsers("user kept on >new &a +@all\nuser off off nopass +@all\nuser less on nopass &b +@all -echo")
		f.awaitClients(4) // The others go without having to send anything.
		for _, c := range []*testkit.Conn{gone, off, lessListener} {
			expectClosed(t, c)
		}
		kept.Script("ECHO a -> $a\nAUTH kept any -> -WRONGPASS…\nACL WHOAMI -> $kept")
		keptListener.Script("PING -> [$pong $]")
		less.Script("ECHO a -> -NOPERM User less has no permissions to run the 'echo' command\nPING -> +PONG")
		inMulti.Script("EXEC -> -EXECABORT Transaction discarded because of: NOPERM …'echo' command\nPING -> +PONG")
	})
}

// A login that read the users just before a reload is not among the connections that the reload ends.
func TestLoginDuringAReloadEndsAtItsNextTurn(t *testing.T) {
	onBothDrivers(t, Options{Users: parseUsers(t, "user gone on nopass +@all")}, func(t *testing.T, f *fixture) {
		c := f.dialAs("gone")
		f.users.Store(parseUsers(t, "user default off"))
		expectClosed(t, c)
	})
}

func TestUserWhoMayNotRunExecIsNotLeftInATransaction(t *testing.T) {
	onBothDrivers(t, Options{Users: parseUsers(t, "user u on nopass +multi +ping")}, func(_ *testing.T, f *fixture) {
		f.dialAs("u").Script(`
			MULTI -> +OK
			PING  -> +QUEUED
			EXEC  -> -EXECABORT Transaction discarded because of: ` +
			`NOPERM User u has no permissions to run the 'exec' command
			PING  -> +PONG`)
	})
}

func TestOnlyAnotherServerMayActAsAUser(t *testing.T) {
	users := parseUsers(t, "user default off\nuser all on nopass ~* &* +@all")
	onBothDrivers(t, Options{PeerPassword: "any", Users: users}, func(_ *testing.T, f *fixture) {
		f.dialAs("all").Script("MULTI -> +OK\nPEER.AS u +@all -> -NOPERM…\nEXEC -> -EXECABORT…")
		f.dialAs("nextid-peer").Script(`
			MULTI           -> +OK
			PEER.AS u +ping -> +OK
			ECHO a          -> +QUEUED
			EXEC            -> -EXECABORT…User u has no permissions to run the 'echo' command
			MULTI           -> +OK
			PEER.AS u ?     -> -ERR…
			ECHO a          -> +QUEUED
			EXEC            -> -EXECABORT…
			ECHO a          -> $a`)
	})
}

func TestDenialLogIsBoundedAndHidesUnknownNames(t *testing.T) {
	onBothDrivers(t, Options{Users: parseUsers(t, "user u on >any +subscribe")}, func(t *testing.T, f *fixture) {
		c, admin := f.dialAs("u"), f.dial()
		for i := range maxDenials + 5 {
			c.Do("SUBSCRIBE", strings.Repeat("c", 1+i%64), "d")
			c.Do("AUTH", "hunter2", "u")
		}
		entries := admin.Do("ACL", "LOG", "1000")
		testkit.Equal(t, len(entries.Items), maxDenials)
		testkit.Equal(t, entries.Items[0].Field("count").Text, "133")
		if strings.Contains(entries.String(), "hunter2") {
			t.Error("a name that may be a password was kept")
		}
		admin.Script("ACL LOG reset -> +OK\nACL LOG -> []")
	})
}

func TestClientKill(t *testing.T) {
	onBothDrivers(t, Options{Users: parseUsers(t, "user u on nopass ~* &* +@all")}, func(t *testing.T, f *fixture) {
		admin, byID, byAddress, listener, waiter := f.dial(), f.dial(), f.dial(), f.dial(), f.dialAs("u")
		byAddress.Do("PING")
		listener.Do("SUBSCRIBE", "a")
		waiter.Send("WAIT\r\n")
		f.awaitBlocked()
		id := byID.Do("CLIENT", "ID").Text
		admin.Script(`
			CLIENT KILL ID ` + id + ` USER u                    -> :0
			CLIENT KILL MAXAGE 1000                             -> :0
			CLIENT KILL LADDR 127.0.0.1:1                       -> :0
			CLIENT KILL ID ` + id + ` TYPE normal               -> :1
			CLIENT KILL ID ` + id + `                           -> :0
			CLIENT KILL ` + byAddress.LocalAddr().String() + `  -> +OK
			CLIENT KILL TYPE pubsub                             -> :1
			CLIENT KILL USER u                                  -> :1
			CLIENT KILL LADDR ` + f.address + `                 -> :0`)
		f.awaitClients(1)
		testkit.Equal(t, f.hangups.Load(), 1)
		admin.Script("CLIENT KILL LADDR " + f.address + " SKIPME no -> :1")
		admin.ExpectEnd()
	})
}

func TestSlowLogKeepsNoSecrets(t *testing.T) {
	options := Options{SlowLog: SlowLog{Length: 4}, Users: parseUsers(t, "user monitor on nopass +slowlog")}
	onBothDrivers(t, options, func(_ *testing.T, f *fixture) {
		f.dial().Script(`
			CLIENT SETNAME me                  -> +OK
			AUTH hunter2 hunter2 hunter2       -> -ERR…
			HELLO 2 hunter2                    -> -ERR…
			ACL DRYRUN default AUTH hunter2    -> +OK
			ECHO ` + bulk(130) + `             -> $…
			SLOWLOG GET -1 -> [[:4 :… :… [$ECHO $` + bulk(128) + `... (2 more bytes)] $127.0.0.1:… $me] ` +
			`[:3 :… :… [$ACL $DRYRUN $(redacted) $(redacted) $(redacted)] …] ` +
			`[:2 :… :… [$HELLO $(redacted) $(redacted)] …] ` +
			`[:1 :… :… [$AUTH $(redacted) $(redacted) $(redacted)] …]]
			SLOWLOG LEN                        -> :4
			WORDS` + strings.Repeat(" a", 40) + ` -> :40
			SLOWLOG GET 1 -> [[:7 :… :… [$WORDS` + strings.Repeat(" $a", 30) + ` $... (10 more arguments)] …]]
			SLOWLOG RESET                      -> +OK
			ECHO private                       -> $private`)
		f.dialAs("monitor").Script("SLOWLOG GET 2 -> [[…] [:10 :… :… [$ECHO $(redacted)] …]]\nSLOWLOG LEN -> :4")
	})
}

func TestSlowLogKeepsOnlyWhatWasSlow(t *testing.T) {
	const threshold = 2 * quickCommand
	onBothDrivers(t, Options{SlowLog: SlowLog{Threshold: threshold, Length: 10}}, func(_ *testing.T, f *fixture) {
		c := f.dial()
		c.Send("PING\r\nWAIT slow\r\nPING\r\n")
		f.awaitBlocked()
		time.Sleep(5 * threshold)
		f.release <- struct{}{}
		c.Expect("+PONG", "$slow", "+PONG")
		c.Script("SLOWLOG GET -> [[:0 :… :… [$WAIT $slow] $127.0.0.1:… $]]")
	})
}
