//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/nextid-project/nextid/test/harness"
)

// listening gives a server subscribers that read all they are sent, until it ends.
func listening(channel string, subscribers int) func(target) error {
	return func(server target) error {
		for range subscribers {
			conn, err := net.Dial("tcp", harness.Loopback(server.port))
			if err != nil {
				return err
			}
			_, err1 := fmt.Fprintf(conn, "SUBSCRIBE %s\r\n", channel)
			_, err2 := conn.Read(make([]byte, 1))
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
		return nil
	}
}

func messageSuite(b *bench) error {
	nextid, redis := b.nextid(), b.redis()
	for _, subscribers := range []int{1, 10} {
		channel := fmt.Sprint("news", subscribers)
		command, subscribe := "PUBLISH "+channel+" 0123456789abcdef", listening(channel, subscribers)
		err := b.compare(comparison{
			title: fmt.Sprintf("PUBLISH with a fan-out of %d, beside Redis", subscribers),
			ours:  side{server: nextid.prepared(subscribe), command: command},
			peer:  side{server: redis.prepared(subscribe), command: command},
			reply: ":1\r\n",
			rows: []row{
				{load: load{oneClient.options, 20_000}, ratio: 1},
				{load: load{fiftyClients.options, 200_000}, ratio: 1},
				{load: load{pipelined.options, 1_000_000}, ratio: 1},
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}
