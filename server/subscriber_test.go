package server

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/testkit"
)

func (f *fixture) publish(channel, payload string) int {
	return f.options.Broker.Publish(pubsub.Message{Channel: []byte(channel), Payload: []byte(payload)})
}

func (f *fixture) subscribed(channel string) *testkit.Conn {
	c := f.dial()
	c.Script(fmt.Sprintf("SUBSCRIBE %s -> [$subscribe $%[1]s :1]", channel))
	return c
}

func TestSubscriberThatDoesNotReadIsCutOff(t *testing.T) {
	for name, budget := range map[string]int64{"own limit": 512 * mib, "shared budget": 4 * mib} {
		t.Run(name, func(t *testing.T) {
			onBothDrivers(t, Options{BufferBytes: budget}, func(t *testing.T, f *fixture) {
				f.subscribed("c")
				reader, payload := f.subscribed("c"), bulk(256*kib)
				for sent := 0; f.stats.subscribersCutOff.Load() == 0; sent += len(payload) {
					if sent > 3*maxUndelivered || f.budget.used.Load() > min(budget, 2*maxUndelivered+mib) {
						t.Fatalf("after %d bytes, %d are held", sent, f.budget.used.Load())
					}
					f.publish("c", payload)
					testkit.Equal(t, len(reader.Receive().Items[2].Text), len(payload))
				}
				f.awaitClients(1)
				testkit.Equal(t, f.publish("c", "last"), 1)
				reader.Expect("[$message $c $last]")
			})
		})
	}
}

func TestOnlyAStuckSubscriberStalls(t *testing.T) {
	const timeout = 100 * time.Millisecond
	onBothDrivers(t, Options{StallTimeout: timeout}, func(t *testing.T, f *fixture) {
		idle := f.subscribed("quiet")
		f.subscribed("loud")
		f.publish("loud", bulk(maxUndelivered/2))
		f.awaitClients(1)
		f.publish("quiet", "m")
		idle.Expect("[$message $quiet $m]")
		testkit.Equal(t, f.stats.stalls.Load(), 1)
	})
}

// While messages pour in, each comes whole and in order, in the connection's protocol, and only within a subscription.
func TestMessagesNeverCrossReplies(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c, credit := f.dial(), make(chan struct{}, 1)
		var publishing sync.WaitGroup
		defer publishing.Wait()
		defer close(credit)
		publishing.Go(func() {
			n := 0
			for range credit {
				for range 200 {
					n++
					f.publish("c", strconv.Itoa(n))
				}
			}
		})
		last := 0
		replyAfterMessages := func(request string, kind byte) string {
			credit <- struct{}{}
			for c.Send(request + "\r\n"); ; {
				v := c.Receive()
				if len(v.Items) != 3 || v.Items[0].Text != "message" {
					return v.String()
				}
				n, _ := strconv.Atoi(v.Items[2].Text)
				if v.Kind != kind || last > 0 && n != last+1 {
					t.Fatalf("after message %d, and before the reply to %s, came %v", last, request, v)
				}
				last = n
			}
		}
		const none = 0
		for range 40 {
			last = 0
			replyAfterMessages("HELLO 3", none)
			testkit.Equal(t, replyAfterMessages("SUBSCRIBE c", none), ">[$subscribe $c :1]")
			testkit.Equal(t, replyAfterMessages("ECHO e", '>'), "$e")
			replyAfterMessages("HELLO 2", '>')
			testkit.Equal(t, replyAfterMessages("PING", '*'), "[$pong $]")
			testkit.Equal(t, replyAfterMessages("UNSUBSCRIBE", '*'), "[$unsubscribe $c :0]")
		}
	})
}

func TestMessagesWaitForACommandAndOutlastAStop(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.Script("HELLO 3 -> {…}\nSUBSCRIBE c -> >[$subscribe $c :1]\nCLIENT INFO -> …flags=P…")
		c.Send("WAIT\r\n")
		f.awaitBlocked()
		f.publish("c", "one")
		f.release <- struct{}{}
		c.Expect("+PONG", ">[$message $c $one]")
		f.publish("c", "two")
		testkit.Must(t, f.Shutdown(t.Context()))
		c.Expect(">[$message $c $two]")
		c.ExpectEnd()
		testkit.Equal(t, f.options.Broker.CountNames(pubsub.Channel), 0)
	})
}

func TestRefusedSubscriptionChangesNothing(t *testing.T) {
	many := func(first string, count int) []string {
		words := []string{first}
		for i := range count {
			words = append(words, strconv.Itoa(i))
		}
		return words
	}
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.subscribed("c")
		for want, words := range map[string][]string{
			"-ERR a connection may have at most 100000 subscriptions":              many("SUBSCRIBE", maxSubscriptions),
			"-ERR a server's subscribers may use at most 10000 different patterns": many("PSUBSCRIBE", 10_001),
			"-ERR a channel's name may have at most 4096 bytes":                    {"SSUBSCRIBE", "0", bulk(4097)},
			"-ERR a pattern may have at most 1024 bytes":                           {"PSUBSCRIBE", "0", bulk(1025)},
		} {
			testkit.Equal(t, c.Do(words...).String(), want)
			testkit.Equal(t, f.publish("0", "m"), 0)
		}
		c.Script("UNSUBSCRIBE -> [$unsubscribe $c :0]\nPING -> +PONG")
	})
}

// A slowSubscriber holds a delivery up: it sends on its channel, and then waits to be sent on it.
type slowSubscriber chan struct{}

func (slowSubscriber) CutOff(string) {}

func (slow slowSubscriber) Deliver(pubsub.Kind, string, pubsub.Message) {
	slow <- struct{}{}
	<-slow
}

func TestMessageThatRacesAnUnsubscribeComesBeforeItsReply(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c, slow := f.dial(), make(slowSubscriber)
		c.Script("PSUBSCRIBE c* -> [$psubscribe $c* :1]")
		testkit.Must(t, f.options.Broker.Subscribe(slow, pubsub.Channel, []string{"c"}))
		go f.publish("c", "m")
		<-slow
		c.Send("PUNSUBSCRIBE\r\n")
		testkit.Eventually(t, "the command has begun", func() bool {
			name, _ := f.allSessions()[0].meter.lastSeen()
			return name == "punsubscribe"
		})
		slow <- struct{}{}
		c.Expect("[$pmessage $c* $c $m]", "[$punsubscribe $c* :0]")
	})
}
