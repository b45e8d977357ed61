package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

const (
	leafTable   = "biz_tag,max_id,step,description,update_time\n订单/a.b,12001,2000,,2026-01-02 03:04:05\n"
	tinyidTable = "biz_type,max_id,step,delta,remainder\ntest,1,100,1,0\nodd,1,100,2,1\n"
)

func (n *node) importSequences(code int, says, table string) {
	n.t.Helper()
	n.exits(code, says, "sequence", "import", tempFile(n.t, table), "--server", n.address())
}

func TestLeafAndTinyidRoutes(t *testing.T) {
	t.Parallel()
	n := withAPI(newNode(t, "--layout", "twitter"))
	n.importSequences(0, "Imported 1 sequence; 0 more", leafTable)
	n.importSequences(0, "Imported 2 sequences; 0 more", tinyidTable)
	n.dial().Script("SEQ.CREATE negative START -5 STEP 2 -> +OK\nSEQ.CREATE short MAX 3 -> +OK\nSET text 5 -> +OK")
	n.script(`
		GET /api/segment/get/%E8%AE%A2%E5%8D%95%2Fa.b   -> 200 12001
		POST /api/segment/get/%E8%AE%A2%E5%8D%95%2Fa.b/ -> 200 12002
		GET /api/segment/get/absent                     -> 500 {"timestamp":#,"status":500,…no such sequence…
		GET /api/segment/get/text                       -> 500 …plain string…
		GET /api/segment/get/                           -> 404 …
		GET /api/snowflake/get/any                      -> 200 #
		GET /decodeSnowflakeId?snowflakeId=4206599 -> 200 {"workerId":"3","sequenceId":"7",` +
		`"timestamp":"1288834974658(2010-11-0# #:#:54.658)"}
		GET /decodeSnowflakeId?snowflakeId=x            -> 200 {"errorMsg":"…"}
		GET /decodeSnowflakeId                          -> 400 …
		GET /tinyid/id/nextId?bizType=test&token=any    -> 200 {"data":[2],"code":200,"message":""}
		GET /tinyid/id/nextId?bizType=test&batchSize=0  -> 200 {"data":[],"code":200,"message":""}
		GET /tinyid/id/nextId?bizType=test&batchSize=x  -> 400 …
		GET /tinyid/id/nextId?bizType=absent            -> 200 {"data":null,"code":6,"message":"ERR no such sequence…"}
		GET /tinyid/id/nextIdSimple?bizType=absent      -> 200
		GET /tinyid/id/nextIdSimple?bizType=odd&batchSize=3       -> 200 3,5,7
		POST /tinyid/id/nextSegmentIdSimple?bizType=odd           -> 200 7,27,107,2,1
		GET /tinyid/id/nextSegmentId?bizType=test -> 200 {"data":{"maxId":102,"loadingId":22,"currentId":2,` +
		`"delta":1,"remainder":0},"code":200,"message":""}
		GET /tinyid/id/nextIdSimple?bizType=test&batchSize=200000 -> 200 103,104,…,100102
		GET /tinyid/id/nextSegmentIdSimple?bizType=short          -> 200 0,0,3,1,0
		GET /tinyid/id/nextSegmentIdSimple?bizType=short          -> 200
		GET /tinyid/id/nextSegmentId?bizType=negative             -> 200 {"data":null,"code":6,…`)
	n.script("POST /tinyid/id/nextIdSimple bizType=odd&batchSize=2 -> 200 109,111",
		"Content-Type: application/x-www-form-urlencoded")

	n.importSequences(1, `line 4: the server's sequence has START 3 and STEP 2, and this row needs START 2 and STEP 2
Imported 0 sequences; 2 more`,
		"biz_type,max_id,step,delta,remainder\ntest,5,100,1,0\nodd,1000,100,2,1\nodd,1,100,2,0\n")
	n.dial().Script("EXISTS absent -> :0\nINCR test -> :100103\nINCR odd -> :1001")
}

// segmentValues counts through a segment as Tinyid's client does.
func segmentValues(t *testing.T, answer string) (values []string) {
	var current, loading, last, delta, remainder int64
	if _, err := fmt.Sscanf(answer, "200 %d,%d,%d,%d,%d", &current, &loading, &last, &delta, &remainder); err != nil {
		t.Errorf("%q is no segment", answer)
	}
	for value := current + 1; value <= last; value++ {
		if value%delta == remainder {
			values = append(values, strconv.FormatInt(value, 10))
		}
	}
	return values
}

// takeByEachRoute takes values of the sequence "s" by Leaf's and Tinyid's routes, and by a command.
func takeByEachRoute(t *testing.T, n apiNode, c *testkit.Conn) []string {
	segment := segmentValues(t, n.request("POST /tinyid/id/nextSegmentIdSimple?bizType=s"))
	batch := strings.TrimPrefix(n.request("GET /tinyid/id/nextIdSimple?bizType=s&batchSize=7"), "200 ")
	single := strings.TrimPrefix(n.request("GET /api/segment/get/s"), "200 ")
	values := slices.Concat(segment, strings.Split(batch, ","), []string{single, c.Do("SEQ.NEXT", "s").Text})
	if len(values) != 20+7+2 {
		t.Errorf("got %v", values)
	}
	return values
}

func TestSegmentsOverlapNothing(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	for _, nodes := range [][]apiNode{{withAPI(newNode(t))}, {withAPI(cluster.node()), withAPI(cluster.node())}} {
		nodes[0].dial().Script("SEQ.CREATE s START 2 STEP 3 CACHE 20 -> +OK")
		var given sync.Map
		for range 2 {
			var takers sync.WaitGroup
			for i := range 4 {
				n := nodes[i%len(nodes)]
				c := n.dial()
				takers.Go(func() {
					for range 8 {
						for _, value := range takeByEachRoute(t, n, c) {
							number, _ := strconv.Atoi(value)
							if _, isRepeat := given.LoadOrStore(value, true); isRepeat || number%3 != 2 {
								t.Errorf("%q is a repeat, or another site's", value)
							}
						}
					}
				})
			}
			takers.Wait()
			nodes[0].Kill()
			browser.CloseIdleConnections()
			nodes[0].start()
		}
	}
}

func TestImportEndsRangesBelowTheTable(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	low, high := cluster.start().dial(), cluster.start()
	low.Script("SEQ.CREATE s CACHE 1000000 -> +OK\nINCR s -> :1")
	high.dial().Script("INCR s -> :1000001")
	high.importSequences(0, "1 more", "biz_tag,max_id\ns,900000\n")
	testkit.Eventually(t, "each server is above the table", func() bool { return low.Int("INCR", "s") >= 900000 })
}
