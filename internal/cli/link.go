package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/cli/linkcsv"
	"github.com/nextid-project/nextid/internal/command"
)

var linkCommand = subcommand{
	name: "link", summary: "import or export short links", verbs: []string{"import", "export"},
	usage: `Moves short links between a running server and a CSV file, or - for standard input or output.

Usage:
  nextid link export FILE
  nextid link import FILE [--date-order dmy|mdy|ymd]

An import needs a header with a url column, and keeps the keys in a key column. It changes
no link that the server has, so it is safe to run again. It reports each bad row by its line,
goes on, and then exits 1.
`,
	declare: declareLink,
}

// linksAtOnce is the size of a pipeline.
const linksAtOnce = 1000

func declareLink(flags *pflag.FlagSet) action {
	server := serverFlags(flags)
	dateOrder := flags.String("date-order", "", "how an import reads a date such as 01/02/2027: dmy, mdy or ymd "+
		"(default: refuse one that could be two days)")
	return func(ctx context.Context, line commandLine) error {
		if len(line.args) != 1 {
			return usageErrorf("expected one FILE")
		}
		order, err := linkcsv.ParseDateOrder(*dateOrder)
		if err != nil {
			return usageErrorf("--date-order %v", err)
		}
		client, err := server.connect(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		if line.verb == "export" {
			return writeFile(line.args[0], func(file io.Writer) error { return exportLinks(ctx, client, file) })
		}
		return readFile(line.args[0], func(file io.Reader) error { return importLinks(ctx, client, file, order) })
	}
}

func exportLinks(ctx context.Context, client *redis.Client, file io.Writer) error {
	info := client.InfoMap(ctx, "links")
	total, _ := strconv.ParseInt(info.Item("Links", "links"), 10, 64) // It is only for show.
	rows, shown := linkcsv.NewWriter(file), newProgress(total, "links")
	for cursor := "0"; ; {
		page, err := client.Do(ctx, "LINK.SCAN", cursor, "COUNT", linksAtOnce).Slice()
		if err != nil {
			return err
		}
		if len(page) != 2 {
			return fmt.Errorf("LINK.SCAN answered with %d items, and not a cursor and a list", len(page))
		}
		links, err := describeLinks(ctx, client, redis.NewCmdResult(page[1], nil))
		for _, link := range links {
			rows.Write(link)
		}
		if err = errors.Join(err, rows.Flush()); err != nil {
			return err
		}
		shown.add(len(links))
		cursor = fmt.Sprint(page[0])
		if cursor == "0" {
			fmt.Fprintf(os.Stderr, "Exported %s.\n", command.Counted(shown.done, "link", "links"))
			return nil
		}
	}
}

func describeLinks(ctx context.Context, client *redis.Client, keyList *redis.Cmd) (links []linkcsv.Link, err error) {
	keys, err := keyList.StringSlice()
	if err != nil {
		return nil, err
	}
	pipeline := client.Pipeline()
	var replies []*redis.Cmd
	for _, key := range keys {
		replies = append(replies, pipeline.Do(ctx, "LINK.INFO", key))
	}
	_, _ = pipeline.Exec(ctx) // Each reply has its own error.
	for _, reply := range replies {
		info, err := fieldsOf(reply)
		if errors.Is(err, redis.Nil) { // It was deleted meanwhile.
			continue
		}
		if err != nil {
			return nil, err
		}
		links = append(links, linkcsv.Link{
			Key: info["key"], URL: info["url"], Kind: info["kind"], Permanent: info.number("permanent") == 1,
			Visits: info.number("visits"), MaxVisits: info.number("max_visits"),
			CreatedMs: info.number("created_ms"), ExpiresMs: info.number("expires_ms"),
			LastVisitMs: info.number("last_visit_ms"), PassesQuery: info.number("pass_query") == 1,
			Tags: strings.Join(listIn(reply, "tags"), ","), VisitsByDay: daysOf(listIn(reply, "visits_by_day")),
		})
	}
	return links, nil
}

// listIn gives a field of a map reply that is itself an array or a map.
func listIn(reply *redis.Cmd, name string) []string {
	items, _ := reply.Slice() // fieldsOf has reported any error.
	for i := 1; i < len(items); i += 2 {
		if list, isList := items[i].([]any); isList && items[i-1] == name {
			texts := make([]string, len(list))
			for j, item := range list {
				texts[j] = fmt.Sprint(item)
			}
			return texts
		}
	}
	return nil
}

func daysOf(datesAndCounts []string) string {
	var days []string
	for pair := range slices.Chunk(datesAndCounts, 2) {
		days = append(days, strings.Join(pair, "="))
	}
	return strings.Join(days, " ")
}

// A linkImport sends rows a pipeline at a time, and counts what became of them.
type linkImport struct {
	pipeline            redis.Pipeliner
	rows                []linkcsv.Row
	replies             []*redis.Cmd // nil for a row that was not sent
	imported, kept, bad int
}

func importLinks(ctx context.Context, client *redis.Client, file io.Reader, order linkcsv.DateOrder) error {
	rows, err := linkcsv.Read(file, order)
	if err != nil {
		return fmt.Errorf("the file cannot be imported: %w", err)
	}
	im := linkImport{pipeline: client.Pipeline()}
	for row := range rows {
		im.add(ctx, row)
		if len(im.rows) == linksAtOnce {
			if err := im.flush(ctx); err != nil {
				return err
			}
		}
	}
	if err := im.flush(ctx); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Imported %s; %s there already.\n",
		command.Counted(im.imported, "link", "links"), command.Counted(im.kept, "more was", "more were"))
	if im.bad > 0 {
		return fmt.Errorf("%s not imported", command.Counted(im.bad, "row was", "rows were"))
	}
	return nil
}

func (im *linkImport) add(ctx context.Context, row linkcsv.Row) {
	var reply *redis.Cmd
	switch {
	case row.Err != nil:
	case row.Key == "":
		reply = im.pipeline.Do(ctx, "LINK.ADD", row.URL)
	default:
		words := []any{"LINK.RESTORE", row.Key, row.URL}
		for token, number := range map[string]int64{
			"VISITS": row.Visits, "MAXVISITS": row.MaxVisits,
			"CREATED": row.CreatedMs, "EXPIRES": row.ExpiresMs, "LASTVISIT": row.LastVisitMs,
		} {
			if number != 0 {
				words = append(words, token, number)
			}
		}
		for token, text := range map[string]string{"KIND": row.Kind, "TAGS": row.Tags, "DAYS": row.VisitsByDay} {
			if text != "" {
				words = append(words, token, text)
			}
		}
		if row.PassesQuery {
			words = append(words, "PASSQUERY")
		}
		if row.Permanent {
			words = append(words, "PERMANENT")
		}
		reply = im.pipeline.Do(ctx, words...)
	}
	im.rows, im.replies = append(im.rows, row), append(im.replies, reply)
}

func (im *linkImport) flush(ctx context.Context) error {
	_, _ = im.pipeline.Exec(ctx) // Each reply has its own error.
	for i, row := range im.rows {
		reply := im.replies[i]
		if reply != nil {
			row.Err = reply.Err()
		}
		switch {
		case row.Err == nil && reply.Val() == int64(0):
			im.kept++
		case row.Err == nil:
			im.imported++
		case reply == nil || isRejected(row.Err):
			im.bad++
			fmt.Fprintf(os.Stderr, "line %d: %v\n", row.Line, row.Err)
		default:
			return fmt.Errorf("stopped at line %d: %w; run the import again to go on", row.Line, row.Err)
		}
	}
	im.rows, im.replies = im.rows[:0], im.replies[:0]
	return nil
}
