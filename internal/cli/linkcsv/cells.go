package linkcsv

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nextid-project/nextid/internal/cli/sheet"
	"github.com/nextid-project/nextid/internal/feature/link"
)

// These match a cell that has no value. Keys and passwords have shorter lists, since "none" could be either.
var (
	noValue    = sheet.NoValue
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
	*key = strings.TrimSuffix(path, "/")
	if *key == "" {
		return errors.New("is a short URL with nothing after its host")
	}
	return nil
}

func readKind(kind *string, cell string) error {
	switch strings.ToLower(cell) {
	case "alias", "separate", "shared":
		*kind = cell
		return nil
	}
	return fmt.Errorf("%.40q is not alias, separate or shared", cell)
}

func readTags(tags *string, cell string) error {
	*tags = strings.TrimPrefix(cell, "'")
	return nil
}

// refuseRestricted refuses a link that its old shortener had banned, or put behind a password.
func refuseRestricted(_ *Link, cell string, _ DateOrder) error {
	var isRestricted bool
	if readYesNo(&isRestricted, cell) != nil || isRestricted {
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
