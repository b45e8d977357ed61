// Package table is how a feature keeps its records in PostgreSQL's tables, and still reads and writes them by key.
//
// A feature gives a Table for each prefix of its keys. The engine gathers the reads and writes of many
// transactions, and a Table turns each lot into a few statements, which travel together with the other Tables'.
//
// Rows are not compared at the commit, so a Table must keep what a change rests on from changing.
//
//   - It locks the rows that it reads, unless they never change, or change only under a lock
//     that an earlier Table takes.
//   - A row that is absent cannot be locked.
//     A unique index must refuse the second of two inserts, whose transaction is then run again.
package table

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// A Set is one feature's tables.
type Set struct {
	// Tables are read and written in this order. No prefix may be the start of another.
	Tables []Table
	// Migrations has the SQL that leads to each version of the schema, from 1 on. One that is released never changes.
	Migrations []string
	// Tidy is SQL that each server runs now and then, and Clear deletes all the rows.
	Tidy, Clear string
}

// A Table stores the keys that have a prefix. Where a function is nil, there is nothing to read, or a write is dropped.
type Table struct {
	Prefix string
	// Get is given the keys without the Prefix, in order.
	Get func(r Reader, names []string)
	// Scan calls Next with the first entries of a range, in order. It gives fewer than the limit only at the end.
	Scan func(r Scanner, span engine.Range, limit int)
	// LargestScan, if set, bounds that limit.
	LargestScan int
	// IsSmall lets a snapshot have the Table, by a Scan of it all.
	IsSmall bool
	Write   func(w Writer, changes []Change) error
}

// A Statement is some SQL and its arguments. Its plan may be made while the tables are still empty, and kept. So one
// that joins a table to its arguments must leave no way to walk over all the rows.
type Statement struct {
	SQL  string
	Args []any
}

// SQL makes a Statement.
func SQL(text string, args ...any) Statement { return Statement{text, args} }

// A Reader queues queries.
type Reader interface {
	// Query calls visit for each row, once its columns are in the targets. visit may keep their bytes.
	Query(query Statement, targets []any, visit func())
	// Found gives a key its value, whether or not it was asked for. A key that was, and is not found, is absent.
	Found(key string, value []byte)
	// Lock is the clause with which a query locks its rows. It is empty if the transaction only reads.
	Lock() string
}

// A Scanner is a Reader for a range.
type Scanner interface {
	Reader
	Next(key string, value []byte)
	// Do is for entries that come from elsewhere than the database.
	Do(work func(context.Context) error)
}

// A Change is the last write of a key. Old is what was read, and is absent if the key was not.
type Change struct {
	// Name is the key without its Table's Prefix.
	Name     string
	Old, New engine.Entry
}

// A Writer queues changes.
type Writer interface {
	Exec(Statement)
	// Written is the value that the same commit gives another key, or nil. A row may so hold several keys.
	Written(key string) []byte
	// Hint tells the watchers of a key, on every server, once the commit is durable.
	Hint(key string)
	// Slot is a number that other writers seldom have.
	// A count that is spread over slots needs no row that every change writes.
	Slot() int32
}

// Within is the condition that a column of text, in the "C" collation, has a name in a Table's range.
// It takes $1 and $2.
func Within(column string, span engine.Range, prefix string) Statement {
	from, isAfter := strings.CutSuffix(span.From[len(prefix):], "\x00")
	to, hasEnd := strings.CutPrefix(span.To, prefix)
	if !hasEnd {
		to = string(unicode.MaxRune) // No name starts with that.
	}
	comparison := " >= "
	if isAfter {
		comparison = " > "
	}
	return SQL(column+comparison+"$1 AND "+column+" < $2", from, to)
}

// Row is the targets of a Query, or the arguments of a Statement.
func Row(targets ...any) []any { return targets }

type (
	// Timestamp is a time that may be NULL.
	Timestamp = pgtype.Timestamptz
	// NullText is text that may be NULL.
	NullText = pgtype.Text
)

// Time is the column for some Unix milliseconds, or NULL for 0.
func Time[T ~int64](ms T) Timestamp {
	const latest = 9e15 // PostgreSQL's times end in the year 294276.
	return Timestamp{Time: time.UnixMilli(min(int64(ms), latest)), Valid: ms != 0}
}

// Ms undoes Time.
func Ms(t Timestamp) int64 {
	if !t.Valid {
		return 0
	}
	return t.Time.UnixMilli()
}

// Array is some numbers as text, which can be cast to an array. Unlike arrays, such texts can be passed in one.
func Array(numbers []int64) string {
	return "{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",") + "}"
}

// Text is the column for some text, or NULL if that is empty.
func Text(text string) NullText { return NullText{String: text, Valid: text != ""} }

// A Stamp says whose a database is, and the time of its latest change. It is zero for one that is new.
type Stamp struct {
	Owner string
	Time  clock.Time
}

// A Claim is the owner that a database is to have. Its times are the clock's plus Shift.
type Claim struct {
	ID    string
	Shift clock.Time
}
