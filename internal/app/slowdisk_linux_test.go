package app

import (
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestQueuedWriteOfALostClientIsDropped(t *testing.T) {
	disk := testkit.NewDisk()
	a, first := startApp(t, disk)
	observer, long, lost := a.dial(t), a.dial(t), a.dial(t)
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
	// A write runs at once unless it is behind a long one, which here waits for the stalled sync.
	long.Send("MSET" + strings.Repeat(" k v", 1000) + "\r\n")
	testkit.Eventually(t, "a long write holds up others", func() bool {
		_, err := a.folder.Engine.Try(engine.ReadWrite, func(*engine.Tx) error { return nil })
		return errors.Is(err, engine.ErrWouldBlock)
	})
	lost.Send("LOCK.ACQUIRE l ghost 60000\r\n")
	testkit.Eventually(t, "all three wait", func() bool { return observer.Info("blocked_clients") == "3" })
	testkit.Must(t, lost.Conn.(*net.TCPConn).SetLinger(0))
	testkit.Must(t, lost.Close())
	observer.Script("PING -> +PONG\nPING -> +PONG") // By now the loop has seen the reset.
	close(resume)
	first.Receive()
	observer.Script("LOCK.ACQUIRE l ann 1000 -> :1")
}
