package test

import (
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestLightTrafficReachesEveryShard(t *testing.T) {
	c := startNode(t).dial()
	var eighths [8]int
	for range 400 {
		time.Sleep(time.Millisecond) // Each ID is the first of its tick.
		eighths[c.Int("NEXTID")%4096/512]++
	}
	for _, count := range eighths {
		if count < 10 {
			t.Fatalf("id %% 4096 falls in eighths as %v", eighths)
		}
	}
}

func TestWarningsComeAYearBeforeTheLayoutEnds(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	untilEnd := time.Until(generator.DefaultLayout().End())
	n.setClock(untilEnd - 366*day)
	c.Int("NEXTID")
	testkit.Equal(t, c.Info("layout_status"), "ok")
	testkit.Equal(t, strings.Contains(n.Output(), "near its end"), false)

	n.setClock(untilEnd - 100*day - 12*time.Hour)
	c.Int("NEXTID")
	n.logged("days_left=100")
	_, page := n.get("/status/info")
	contains(t, page, "layout_status:near its end; days left before IDs are refused: 100")
	testkit.Equal(t, int(n.metric("nextid_layout_remaining_seconds")/day.Seconds()), 100)
}
