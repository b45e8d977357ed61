package server

import (
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func script(t *testing.T, options Options, lines string) {
	t.Helper()
	onBothDrivers(t, options, func(_ *testing.T, f *fixture) { f.dial().Script(lines) })
}

func TestConnectionCommands(t *testing.T) {
	script(t, Options{}, `
		ping                 -> +PONG
		PiNg hello           -> $hello
		PING a b             -> -ERR wrong number of arguments for 'ping' command
		NOPE a b             -> -ERR unknown command 'NOPE', with args beginning with: 'a' 'b' …
		SELECT 0             -> +OK
		SELECT 1             -> -ERR DB index is out of range
		SELECT x             -> -ERR value is not an integer or out of range
		AUTH secret          -> -ERR AUTH <password> called without any password configured for the default user. `+
		`Are you sure your configuration is correct?
		AUTH a b c           -> -ERR syntax error
		AUTH default any     -> +OK
		CLIENT               -> -ERR wrong number of arguments for 'client' command
		CLIENT NOPE          -> -ERR unknown subcommand 'NOPE'. CLIENT has CACHING, …
		CLIENT GETNAME       -> $-1
		HELLO                -> [$server $nextid $version $7.2.0 $proto :2 $id :1 `+
		`$mode $standalone $role $master $modules []]
		HELLO 4              -> -NOPROTO…
		HELLO three          -> -ERR Protocol version is not an integer or out of range
		HELLO 3              -> {$server $nextid … $proto :3 …}
		CLIENT GETNAME       -> _
		hello 3 setname web  -> {…}
		client getname       -> $web
		CLIENT SETNAME é     -> -ERR Client names cannot contain…
		CLIENT SETINFO lib-name go -> +OK
		CLIENT SETINFO LIB-VER 1.2 -> +OK
		CLIENT ID            -> :1
		CLIENT LIST          -> =txt:id=1 addr=127.0.0.1:… name=web … cmd=client|list … resp=3 lib-name=go lib-ver=1.2…
		RESET                -> +RESET
		CLIENT GETNAME       -> $-1
		CLUSTER SLOTS        -> -ERR This instance has cluster support disabled
		TIME                 -> [$… $…]`)
}

func TestAuth(t *testing.T) {
	script(t, Options{Password: "secret"}, `
		COUNT                     -> -NOAUTH Authentication required.
		COMMAND DOCS              -> -NOAUTH…
		MULTI                     -> -NOAUTH…
		HELLO 3                   -> -NOAUTH HELLO must be called…
		AUTH wrong                -> -WRONGPASS…
		AUTH admin secret         -> -WRONGPASS…
		HELLO 3 AUTH default nope -> -WRONGPASS…
		HELLO 3 secret            -> -ERR syntax error
		COUNT                     -> -NOAUTH…
		AUTH secret               -> +OK
		COUNT                     -> :1
		RESET                     -> +RESET
		COUNT                     -> -NOAUTH…
		HELLO 3 AUTH default secret -> {…}
		COUNT                     -> :2`)
}

func TestLimitsAreTighterBeforeAuth(t *testing.T) {
	onBothDrivers(t, Options{Password: "secret"}, func(_ *testing.T, f *fixture) {
		for input, want := range map[string]string{
			"*11\r\n":          "-ERR Protocol error: unauthenticated multibulk length…",
			"*1\r\n$16385\r\n": "-ERR Protocol error: unauthenticated bulk length…",
			"AUTH secret\r\n" + testkit.Request("WORDS", bulk(mib)): "+OK",
		} {
			c := f.dial()
			c.Send(input)
			if want == "+OK" {
				c.Expect(want, ":1")
			} else {
				c.Expect(want)
				c.ExpectEnd()
			}
		}
	})
}

func TestTransactions(t *testing.T) {
	script(t, Options{}, `
		EXEC     -> -ERR EXEC without MULTI
		DISCARD  -> -ERR DISCARD without MULTI
		MULTI    -> +OK
		MULTI    -> -ERR MULTI calls can not be nested
		ECHO one -> +QUEUED
		SELECT 1 -> +QUEUED
		COUNT    -> +QUEUED
		EXEC     -> [$one -ERR DB index is out of range :1]
		MULTI    -> +OK
		COUNT    -> +QUEUED
		DISCARD  -> +OK
		MULTI    -> +OK
		COUNT    -> +QUEUED
		ECHO     -> -ERR wrong number…
		EXEC     -> -EXECABORT…
		MULTI    -> +OK
		EXEC     -> []
		COUNT    -> :2`)
}

func TestTransactionReplyIsBounded(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.Send("MULTI\r\nBIG 40000000\r\nBIG 40000000\r\nPING\r\nEXEC\r\n")
		c.Expect("+OK", "+QUEUED", "+QUEUED", "+QUEUED")
		replies := c.Receive().Items
		isRefused := strings.Contains(replies[1].Text, "limit of 65 MiB")
		if len(replies[0].Text) != 40000000 || !isRefused || replies[2].Text != "PONG" {
			t.Errorf("got %.60v", replies)
		}
	})
}

func TestClientSideCachingIsRefused(t *testing.T) {
	script(t, Options{}, `
		CLIENT TRACKING ON       -> -ERR client-side caching is not supported…
		CLIENT TRACKING ON BCAST -> -ERR syntax error…
		CLIENT TRACKING ON OPTIN -> +OK
		CLIENT CACHING YES       -> -ERR client-side caching is not supported…
		MULTI                    -> +OK
		COUNT                    -> +QUEUED
		EXEC                     -> -EXECABORT…
		CLIENT TRACKING OFF      -> +OK
		COUNT                    -> :1`)
}

func TestIntrospection(t *testing.T) {
	script(t, Options{Settings: map[string]string{"port": "6379", "tls-port": "0"}}, `
		CONFIG GET save          -> [$save $]
		CONFIG GET *PORT nothing -> [$port $6379 $tls-port $0]
		CONFIG SET port 1        -> -ERR unknown subcommand 'SET'…
		COMMAND COUNT            -> :35
		COMMAND INFO echo nope   -> [[$echo :2 [] :0 :0 :0 [+@fast +@connection] [] [] []] $-1]
		COMMAND INFO client|id   -> [[$client|id :2 …]]
		COMMAND                  -> [[$count :1 …]…[$client :-2 …]…]
		HELLO 3                  -> {…}
		COMMAND DOCS ping nope   -> {$ping {$summary $Answers… $group $connection `+
		`$arguments [{$name $message $type $string $flags [+optional]}]}}`)
}

func TestInfo(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.Send("PING\r\nPING\r\nSELECT 9\r\n")
		c.Expect("+PONG", "+PONG", "-ERR…")
		if got := c.Info("total_commands_processed"); got != "3" {
			t.Errorf("total_commands_processed is %s", got)
		}
		c.Script("INFO commandstats CLUSTER -> $# Cluster…# Commandstats…" +
			"cmdstat_ping:calls=2,…cmdstat_select:calls=1,…failed_calls=1…")
		counts := []string{"used_memory", "connected_clients", "total_connections_received", "total_error_replies"}
		for _, name := range counts {
			if value := c.Info(name); value == "0" || value == "" {
				t.Errorf("%s is %q", name, value)
			}
		}
		if text := c.Do("INFO", "server").Text; !strings.HasSuffix(text, "\r\n") || strings.Count(text, "#") != 1 {
			t.Errorf("INFO server is %q", text)
		}
	})
}
