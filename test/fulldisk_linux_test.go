package test

import (
	"net/http"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

const durableState = `
	SET text durable                -> +OK
	SET uncertain durable           -> +OK
	SET timed v EX 1000000          -> +OK
	SEQ.CREATE unused START 5       -> +OK
	INCRBY counter 7                -> :7
	BF.ADD filter item              -> :1
	LOCK.ACQUIRE lock ann 100000000 -> :1
	LINK.ADD http://a ALIAS alias   -> $alias
	CRON.SET schedule @yearly q p   -> +OK`

const everyRead = `
	GET text                   -> $durable
	GET uncertain              -> $durable
	GET absent                 -> $-1
	GETRANGE text 0 2          -> $dur
	MGET text counter absent   -> [$durable $7 $-1]
	EXISTS text counter filter -> :3
	TYPE counter               -> +string
	TYPE filter                -> +MBbloom--
	TTL text                   -> :-1
	TTL counter                -> :-1
	PTTL timed                 -> :9…
	EXPIRETIME text            -> :-1
	KEYS count*                -> [$counter]
	SCAN 0 MATCH text COUNT 99 -> [$0 [$text]]
	DBSIZE                     -> :…
	GET counter                -> $7
	GET unused                 -> $4
	SEQ.INFO counter           -> [$…]
	SEQ.INFO unused            -> [$…]
	BF.EXISTS filter item      -> :1
	BF.MEXISTS filter item no  -> [:1 :0]
	BF.CARD filter             -> :1
	BF.INFO filter ITEMS       -> [:1]
	BF.STATS filter            -> [$…]
	BF.SCANDUMP filter 0       -> [:…]
	GET lock                   -> $ann
	LOCK.INFO lock             -> [$owner $ann $token :1 …]
	LINK.GET alias             -> $http://a
	LINK.FIND http://shared    -> $<link>
	LINK.INFO alias            -> […$http://a…]
	LINK.SCAN 0                -> [$0 […alias…]]
	JOB.INFO <job>             -> […$waiting…]
	JOB.LIST q WAITING 0       -> [$0 […<job>…]]
	JOB.STATS q                -> […$waiting :1…]
	CRON.LIST                  -> [[$name $schedule …]]
	EVAL return(redis.call('get',KEYS[1])) 1 text -> $durable
	WATCH text                 -> +OK
	MULTI                      -> +OK
	GET text                   -> +QUEUED
	GET counter                -> +QUEUED
	BF.EXISTS filter item      -> +QUEUED
	LINK.GET alias             -> +QUEUED
	EXEC                       -> [$durable $7 :1 $http://a]`

func TestEveryReadWorksOnAFullDisk(t *testing.T) {
	t.Parallel()
	for name, restarts := range map[string]bool{"as written": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			n := withLinks(newNode(t))
			c := n.dial()
			c.Script(durableState)
			job, link := addJob(c, "q p"), c.Do("LINK.ADD", "http://shared").Text
			if restarts { // Nothing has then been read or loaded before the disk fills.
				n.stop()
				c = n.start().dial()
			}
			c.Script("SET brief v PX 500 -> +OK")
			n.setDiskFull(true)
			c.Script("SET uncertain lost -> -…\nSET refused v -> -TRYAGAIN…")

			// An expired key cannot be removed now, and must be absent all the same.
			testkit.Eventually(t, "a key expires", func() bool { return c.Do("GET", "brief").Text != "v" })
			c.Script("GET brief -> $-1\nEXISTS brief refused -> :0")
			script(c, everyRead, "<job>", job, "<link>", link)
			n.expect(http.MethodGet, "alias", http.StatusFound, "http://a", "no-store")
		})
	}
}
