package store

import (
	"context"
	"iter"
)

// SurePage is the largest limit that every Scan honours, for entries of under MaxBytes in all.
const SurePage = 256

// MayHaveMore reports whether a range may go on beyond what a Scan gave, with a limit of at most SurePage.
func MayHaveMore(entries []Entry, limit int) bool {
	size := 0
	for _, entry := range entries {
		size += len(entry.Key) + len(entry.Value)
	}
	return len(entries) == limit || size >= MaxBytes
}

// All visits a range a page at a time, so it does not see one moment. An error ends it.
func All(ctx context.Context, s Store, span Range) iter.Seq2[Entry, error] {
	return func(visit func(Entry, error) bool) {
		for span := span; ; {
			entries, err := s.Scan(ctx, span, SurePage)
			if err != nil {
				visit(Entry{}, err)
				return
			}
			for _, entry := range entries {
				if !visit(entry, nil) {
					return
				}
			}
			if !MayHaveMore(entries, SurePage) {
				return
			}
			span = span.After(entries[len(entries)-1].Key)
		}
	}
}
