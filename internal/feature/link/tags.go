package link

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
)

const (
	mostTags   = 10
	longestTag = 64
	// tagOverhead is what a tag is charged besides twice its length.
	tagOverhead = 150
)

// tags are sorted, with commas between them.
type tags string

func (t tags) list() []string {
	return strings.FieldsFunc(string(t), func(r rune) bool { return r == ',' })
}

func (t tags) cost() int { return len(t.list())*tagOverhead + 2*len(t) }

// parseTags takes a list with commas, or with bars as Shlink exports it. Letter case, and blanks around a tag, do
// not count.
func parseTags(text string) (tags, error) {
	var all []string
	for tag := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '|' }) {
		tag = strings.Join(strings.Fields(tag), " ")
		isText := utf8.ValidString(tag) && !strings.ContainsFunc(tag, unicode.IsControl)
		tag = norm.NFC.String(strings.ToLower(tag))
		if !isText || utf8.RuneCountInString(tag) > longestTag {
			return "", command.Errorf("a tag must be text of up to %d characters, and '%s' is not",
				longestTag, command.Excerpt([]byte(tag)))
		}
		if tag != "" && !slices.Contains(all, tag) {
			all = append(all, tag)
		}
		if len(all) > mostTags {
			return "", command.Errorf("a link may have at most %d tags", mostTags)
		}
	}
	slices.Sort(all)
	return tags(strings.Join(all, ",")), nil
}

func taggedPrefix(tag string) string { return tagPrefix + tag + "," }

// retag keeps the index of tags in step with a link's, and charges for it.
func retag(tx *collection.Tx, key string, old, next tags) {
	if old == next {
		return
	}
	for _, tag := range old.list() {
		tx.Delete(taggedPrefix(tag) + key)
	}
	for _, tag := range next.list() {
		tx.Put(taggedPrefix(tag)+key, nil)
	}
	tx.Charge(0, next.cost()-old.cost())
}
