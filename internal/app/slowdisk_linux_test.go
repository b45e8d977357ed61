package app

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestQueuedWriteOfALostClientIsDropped(t *testing.T) {
	disk := testkit.NewDisk()
	a, first := startApp(t, disk)
	observer, lost := a.dial(t), a.dial(t)
	stalled, resume := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-resume })
	disk.BeforeSync.Store(new(func(name string) {
		if strings.HasSuffix(name, ".log") {
			stall()
		}
	}))
	first.Send("SET first v\r\n")
	<-stalled
	testkit.Eventually(t, "one write waits", func() bool { return observer.Info("blocked_clients") == "1" })
	lost.Send("LOCK.ACQUIRE l ghost 60000\r\n")
	testkit.Eventually(t, "both writes wait", func() bool { return observer.Info("blocked_clients") == "2" })
	testkit.Must(t, lost.Conn.(*net.TCPConn).SetLinger(0))
	testkit.Must(t, lost.Close())
	observer.Script("PING -> +PONG\nPING -> +PONG") // By now the loop has seen the reset.
	close(resume)
	first.Receive()
	observer.Script("LOCK.ACQUIRE l ann 1000 -> :1")
}
