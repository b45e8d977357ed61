package linkcsv

import (
	"errors"
	"regexp"
	"strings"

	"github.com/nextid-project/nextid/internal/cli/sheet"
	"github.com/nextid-project/nextid/internal/feature/link"
)

// Most of the words for a cell that has no value could be a key or a password.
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
	if *key = strings.TrimSuffix(path, "/"); *key == "" {
		return errors.New("is a short URL with nothing after its host")
	}
	return nil
}

func readTags(tags *string, cell string) error {
	*tags = strings.TrimPrefix(cell, "'")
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
