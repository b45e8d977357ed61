package linkcsv

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/feature/link"
)

// How databases, spreadsheets and data frames write a cell that has no value. Most of those words could be a key or a password.
var (
	noValue    = regexp.MustCompile(`(?i)^(|\\N|null|\(null\)|<null>|\[null\]|nil|none|nan|nat|na|<na>|#?n/a|-|–|—)$`)
	noKey      = regexp.MustCompile(`^(|\\N|#N/A)$`)
	noPassword = regexp.MustCompile(`^(|\\N|NULL|null)$`)
)

// readKey takes a key, or the path of a short URL, which the server decodes.
func readKey(key *string, cell string) error {
	*key = strings.TrimPrefix(cell, "'")
	_, shortURL, hasScheme := strings.Cut(*key, "://")
	if !hasScheme {
		shortURL = *key
	}
	if !hasScheme && !link.StartsWithHost(shortURL) {
		return nil
	}
	_, path, _ := strings.Cut(shortURL[:strings.IndexAny(shortURL+"?", "?#")], "/")
	if *key = strings.TrimSuffix(path, "/"); *key == "" {
		return errors.New("is a short URL with nothing after its host")
	}
	return nil
}

// readBar refuses a link that its old shortener kept people from.
func readBar(_ *Link, cell string, _ DateOrder) error {
	var isBarred bool
	if readYesNo(&isBarred, cell) != nil || isBarred {
		return errors.New("is set, and here anyone could open the link; clear that cell to import it")
	}
	return nil
}

func readYesNo(value *bool, cell string) error {
	switch strings.ToLower(cell) {
	case "yes", "y", "true", "t", "1":
		*value = true
	case "no", "n", "false", "f", "0":
	default:
		return errors.New("is neither yes nor no")
	}
	return nil
}

var (
	// Neither 1.000 nor 1,000 can be a fraction of a visit, so three digits after a mark are thousands.
	groupedCount = regexp.MustCompile(`^\d{1,3}([., '\x{a0}\x{202f}\x{2019}]\d{3})+$`)
	emptyCents   = regexp.MustCompile(`[.,]00?$`)
	exponent     = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$`)
	notDigits    = regexp.MustCompile(`\D`)
)

func parseCount(cell string) (int64, error) {
	if parts := exponent.FindStringSubmatch(cell); parts != nil {
		point, _ := strconv.Atoi(parts[3])
		if point > len(parts[2]) {
			return 0, fmt.Errorf("%.40q may have been rounded; format that column as whole numbers, and save it again", cell)
		}
		if strings.Trim(parts[2][point:], "0") == "" {
			cell = parts[1] + parts[2][:point]
		}
	}
	count, err := strconv.ParseUint(cell, 10, 53)
	if err != nil {
		if cell = emptyCents.ReplaceAllString(cell, ""); groupedCount.MatchString(cell) {
			cell = notDigits.ReplaceAllString(cell, "")
		}
		count, err = strconv.ParseUint(cell, 10, 53)
	}
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", cell)
	}
	return int64(count), nil
}
