package linkcsv

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func readKey(key *string, cell string) error {
	*key = strings.TrimPrefix(cell, "'")
	if _, afterScheme, isShortURL := strings.Cut(*key, "://"); isShortURL {
		afterScheme, _, _ = strings.Cut(afterScheme, "?")
		_, path, _ := strings.Cut(afterScheme, "/")
		*key = strings.TrimSuffix(path, "/")
	}
	if strings.Contains(*key, "/") {
		return errors.New("has a slash, which a key cannot")
	}
	return nil
}

// readBar refuses a link that its old shortener kept people from.
func readBar(_ *Link, cell string) error {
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
	notDigits    = regexp.MustCompile(`\D`)
)

func parseCount(cell string) (int64, error) {
	count, err := strconv.ParseUint(cell, 10, 53)
	if err != nil {
		if cell = emptyCents.ReplaceAllString(cell, ""); groupedCount.MatchString(cell) {
			cell = notDigits.ReplaceAllString(cell, "")
		}
		count, err = strconv.ParseUint(cell, 10, 53)
	}
	if err != nil {
		return 0, errors.New("is not a whole number")
	}
	return int64(count), nil
}

// parseTime takes UTC if no zone is given. It refuses 01/02/2026, which could be either of two days.
func parseTime(cell string) (unixMs int64, err error) {
	cell = strings.Replace(strings.ToUpper(cell), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, cell); err == nil && t.UnixMilli() > 0 {
			return t.UnixMilli(), nil
		}
	}
	return 0, errors.New("is not a time after 1970 written like 2026-12-31 or 2026-12-31T23:59:00Z")
}
