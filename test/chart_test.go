package test

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

//go:generate env UPDATE=1 go test -run TestChart -count 1 .

// The chart is drawn from the page's first table, so that each figure is written once.
func TestChartShowsTheTable(t *testing.T) {
	const top, step, middle, perDoubling = 64, 22, 500, 100
	_, table, _ := strings.Cut(readProjectFile(t, "docs/performance.md"), "\n| work |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := strings.Split(table, "\n")[2:]
	height := top + step*len(rows) + 6
	x := func(ratio float64) float64 { return middle + perDoubling*math.Log2(ratio) }

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 %d" `+
		`font-family="sans-serif" font-size="12" fill="#1b2028">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="14" font-weight="bold">nextid's speed as a multiple of its peer's</text>
<rect x="560" y="14" width="12" height="12" fill="#2a66d9"/><text x="578" y="24">beside the peer</text>
<circle cx="706" cy="20" r="4" fill="#e08a00"/><text x="716" y="24">beside Valkey</text>
`, height)
	for ratio := 0.25; ratio <= 8; ratio *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#d5d9e0"/>`+
			`<text x="%.0[1]f" y="%[4]d" text-anchor="middle">%g×</text>`+"\n",
			x(ratio), top-10, height-6, top-16, ratio)
	}
	for i, row := range rows {
		cells, y := strings.Split(strings.ReplaceAll(row, "`", ""), "|"), top+step*i
		ratioIn := func(cell string) (float64, error) { return strconv.ParseFloat(strings.Trim(cell, " ×"), 64) }
		ratio, err := ratioIn(cells[5])
		testkit.Must(t, err)
		fmt.Fprintf(&svg, `<text x="12" y="%d">%s</text>`+
			`<rect x="%.0f" y="%d" width="%.0f" height="14" fill="#2a66d9"/>`+
			`<text x="848" y="%[1]d" text-anchor="end">%.2[6]f×</text>`,
			y+8, html.EscapeString(strings.TrimSpace(cells[1]+cells[2])),
			min(x(ratio), middle), y-3, max(1, math.Abs(x(ratio)-middle)), ratio)
		if valkey, err := ratioIn(cells[6]); err == nil {
			fmt.Fprintf(&svg, `<circle cx="%.0f" cy="%d" r="4" fill="#e08a00" stroke="#fff"/>`, x(valkey), y+4)
		}
		svg.WriteString("\n")
	}
	testkit.Generated(t, "docs/speed.svg", svg.String()+"</svg>\n")
}
