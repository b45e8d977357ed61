package sheet

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// NoValue matches how databases, spreadsheets and data frames write a cell that has none.
var NoValue = regexp.MustCompile(`(?i)^(|\\N|null|\(null\)|<null>|\[null\]|nil|none|nan|nat|na|<na>|#?n/a|-|–|—)$`)

var (
	// Neither 1.000 nor 1,000 can be a fraction here, so three digits after a mark are thousands.
	groupedCount = regexp.MustCompile(`^\d{1,3}([., '\x{a0}\x{202f}\x{2019}]\d{3})+$`)
	emptyCents   = regexp.MustCompile(`[.,]00?$`)
	exponent     = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$`)
	notDigits    = regexp.MustCompile(`\D`)
)

// ParseWhole reads a whole number of up to so many bits, in any country's spelling.
func ParseWhole(cell string, bits int) (int64, error) {
	if parts := exponent.FindStringSubmatch(cell); parts != nil {
		point, _ := strconv.Atoi(parts[3])
		if point > len(parts[2]) {
			return 0, fmt.Errorf("%.40q may have been rounded; "+
				"format that column as whole numbers, and save it again", cell)
		}
		if strings.Trim(parts[2][point:], "0") == "" {
			cell = parts[1] + parts[2][:point]
		}
	}
	count, err := strconv.ParseUint(cell, 10, bits)
	if err != nil {
		cell = emptyCents.ReplaceAllString(cell, "")
		if groupedCount.MatchString(cell) {
			cell = notDigits.ReplaceAllString(cell, "")
		}
		count, err = strconv.ParseUint(cell, 10, bits)
	}
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", cell)
	}
	return int64(count), nil
}
