package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/cli/seqcsv"
	"github.com/nextid-project/nextid/internal/command"
)

var sequenceCommand = subcommand{
	name: "sequence", summary: "import the sequences of Leaf or Tinyid", verbs: []string{"import"},
	usage: `Makes a sequence on a running server for each row of Leaf's leaf_alloc or Tinyid's tiny_id_info,
which goes on above the row's max_id. FILE is the table as CSV, or - for standard input.

Usage:
  nextid sequence import FILE [--table leaf|tinyid]

Stop the old servers before you save the table. A sequence that exists is raised if it must be,
and never lowered, so it is safe to run again. It reports each bad row by its line, goes on, and then exits 1.
`,
	declare: declareSequence,
}

// sequencesAtOnce is the size of a pipeline.
const sequencesAtOnce = 1000

func declareSequence(flags *pflag.FlagSet) action {
	server := serverFlags(flags)
	tableFlag := flags.String("table", "", "whose table a file with no header is: leaf or tinyid")
	return func(ctx context.Context, line commandLine) error {
		table := strings.ToLower(*tableFlag)
		if len(line.args) != 1 {
			return usageErrorf("expected one FILE")
		}
		if table != "" && !seqcsv.IsTable(table) {
			return usageErrorf("--table must be leaf or tinyid")
		}
		var rows []seqcsv.Row
		err := readFile(line.args[0], func(file io.Reader) (err error) {
			rows, err = seqcsv.Read(file, table)
			return err
		})
		if err != nil {
			return fmt.Errorf("the file cannot be imported: %w", err)
		}
		client, err := server.connect(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		return importSequences(ctx, client, rows)
	}
}

// A rowError is the fault of one row, where other errors stop the import.
type rowError struct{ error }

func importSequences(ctx context.Context, client *redis.Client, rows []seqcsv.Row) error {
	var made, kept, bad int
	for some := range slices.Chunk(rows, sequencesAtOnce) {
		for i, created := range createSequences(ctx, client, some) {
			row := some[i]
			var err error
			switch {
			case row.Err != nil:
				err = rowError{row.Err}
			case created.Err() == nil:
				made++
			case !redis.HasErrorPrefix(created.Err(), "the key already exists"):
				err = created.Err()
			default:
				err = raiseSequence(ctx, client, row.Sequence)
				if err == nil {
					kept++
				}
			}
			switch _, isRowError := errors.AsType[rowError](err); {
			case err == nil && row.WasRoundedUp:
				fmt.Fprintf(os.Stderr, "line %d: a spreadsheet may have rounded its max_id, so it goes on from %d\n",
					row.Line, row.First)
			case err == nil:
			case isRowError || isRejected(err):
				bad++
				fmt.Fprintf(os.Stderr, "line %d: %v\n", row.Line, err)
			default:
				return fmt.Errorf("stopped at line %d: %w; run the import again to go on", row.Line, err)
			}
		}
	}
	fmt.Fprintf(os.Stderr, "Imported %s; %s now above the table's values.\n",
		command.Counted(made, "sequence", "sequences"),
		command.Counted(kept, "more was there already, and is", "more were there already, and are"))
	if bad > 0 {
		return fmt.Errorf("%s not imported", command.Counted(bad, "row was", "rows were"))
	}
	return nil
}

// createSequences gives nil for a row that has an error.
func createSequences(ctx context.Context, client *redis.Client, rows []seqcsv.Row) []*redis.Cmd {
	pipeline, replies := client.Pipeline(), make([]*redis.Cmd, len(rows))
	for i, row := range rows {
		words := []any{"SEQ.CREATE", row.Key, "START", row.First, "STEP", row.Step}
		if row.Cache > 0 {
			words = append(words, "CACHE", row.Cache)
		}
		if row.Err == nil {
			replies[i] = pipeline.Do(ctx, words...)
		}
	}
	_, _ = pipeline.Exec(ctx) // Each reply has its own error.
	return replies
}

// raiseSequence leaves a sequence that exists with no value below the row's first.
func raiseSequence(ctx context.Context, client *redis.Client, s seqcsv.Sequence) error {
	info, err := fieldsOf(client.Do(ctx, "SEQ.INFO", s.Key))
	if err != nil {
		return err
	}
	step, start := info.number("step"), info.number("start")
	if step != s.Step || (start%step-s.First%step)%step != 0 {
		return rowError{fmt.Errorf("the server's sequence has START %d and STEP %d, "+
			"and this row needs START %d and STEP %d",
			start, step, s.First, s.Step)}
	}
	if before := s.First - s.Step; info.number("last") < before {
		return client.Do(ctx, "SET", s.Key, before).Err()
	}
	if info["kind"] == "plain" {
		return nil
	}
	// In a cluster a server may hold a range below the last value. Any change ends those ranges.
	return client.Do(ctx, "SEQ.ALTER", s.Key).Err()
}
