// Package backup is the format of a backup. It is chunked, and each chunk starts with its kind:
// a header, then the engine's records, then a snapshot of the filters, and an end.
package backup

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/chunked"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const format = "nextid backup 1\n"

// The kinds of chunk.
const (
	headerChunk  = 'H' // JSON
	recordsChunk = 'R' // keys and values, each after its length as a uvarint; few enough for one commit
	filtersChunk = 'F' // the next bytes of the snapshot
	endChunk     = 'E'
)

// A chunk of records fits in one commit of etcd. Earlier releases restore no larger one.
const (
	chunkRecords = 128
	chunkBytes   = 1536<<10 - chunkRecords*256
)

// A Header says where a backup is from.
type Header struct {
	// Format is that of the data folder whose records follow.
	Format  int       `json:"nextid_format"`
	Version string    `json:"version"`
	Taken   time.Time `json:"taken"`
	// Folder is that of the server which took it.
	Folder    uuid.UUID `json:"folder"`
	InCluster bool      `json:"in_cluster"`
	// Groups are those of a cluster's filters that follow, and MissingFilters counts the others.
	// The first release leaves both out, and has only the group that is named after the Folder.
	Groups         []uuid.UUID `json:"groups,omitempty"`
	MissingFilters *int        `json:"missing_filters,omitempty"`
	// Node is known only for a single server that was running.
	Node *int64 `json:"node_id,omitempty"`
	// Mark is the high-water mark, above all the IDs that had been issued.
	Mark generator.Mark `json:"mark"`
}

// FilterGroups are the Groups, whichever release took the backup.
func (h Header) FilterGroups() []uuid.UUID {
	if h.MissingFilters == nil {
		return []uuid.UUID{h.Folder}
	}
	return h.Groups
}

// A Copy is a server's data at one moment.
type Copy struct {
	Header
	Records iter.Seq2[engine.Entry, error]
	Filters func(io.Writer) error
}

// Write writes a whole backup.
func (c Copy) Write(file io.Writer) error {
	w := chunked.NewWriter(file, format)
	if err := w.Put([]byte{headerChunk}, engine.Encode(c.Header)); err != nil {
		return err
	}
	records, count := []byte{recordsChunk}, 0
	for entry, err := range c.Records {
		if err != nil {
			return err
		}
		if count == chunkRecords || len(records)+len(entry.Key)+len(entry.Value) > chunkBytes {
			if err := w.Put(records); err != nil {
				return err
			}
			records, count = records[:1], 0
		}
		records = append(binary.AppendUvarint(records, uint64(len(entry.Key))), entry.Key...)
		records = append(binary.AppendUvarint(records, uint64(len(entry.Value))), entry.Value...)
		count++
	}
	if err := w.Put(records); err != nil {
		return err
	}
	if err := c.Filters(filtersWriter{w}); err != nil {
		return err
	}
	return w.Put([]byte{endChunk})
}

type filtersWriter struct{ *chunked.Writer }

func (w filtersWriter) Write(data []byte) (int, error) {
	return len(data), w.Put([]byte{filtersChunk}, data)
}

// A Reader gives a backup's parts in order: first by Records, and then by Read.
type Reader struct {
	Header
	// RecordCount and FilterBytes are what has been read so far.
	RecordCount, FilterBytes int64

	chunks *chunked.Reader
	kind   byte
	rest   []byte
}

// Open reads the header.
func Open(file io.Reader) (*Reader, error) {
	chunks, err := chunked.NewReader(file, format)
	if errors.Is(err, chunked.ErrOtherFormat) {
		return nil, errors.New("the file is not a backup that this version of nextid can read")
	}
	r := &Reader{chunks: chunks}
	if err == nil {
		err = r.advance()
	}
	if err == nil && (r.kind != headerChunk || json.Unmarshal(r.rest, &r.Header) != nil) {
		err = chunked.ErrDamaged
	}
	return r, err
}

func (r *Reader) advance() error {
	chunk, err := r.chunks.Next()
	if err != nil || len(chunk) == 0 {
		return cmp.Or(err, chunked.ErrDamaged)
	}
	r.kind, r.rest = chunk[0], chunk[1:]
	return nil
}

// Records passes the records to use, a commit's worth at a time. Their values last until use returns.
func (r *Reader) Records(use func([]engine.Entry) error) error {
	for {
		if err := r.advance(); err != nil || r.kind != recordsChunk {
			return err
		}
		var entries []engine.Entry
		for len(r.rest) > 0 {
			key, hasKey := r.field()
			value, hasValue := r.field()
			if !hasKey || !hasValue {
				return chunked.ErrDamaged
			}
			entries = append(entries, engine.Entry{Key: string(key), Value: value})
		}
		r.RecordCount += int64(len(entries))
		if err := use(entries); err != nil {
			return err
		}
	}
}

func (r *Reader) field() (data []byte, ok bool) {
	length, size := binary.Uvarint(r.rest)
	if size <= 0 || length > uint64(len(r.rest)-size) {
		return nil, false
	}
	end := size + int(length)
	data, r.rest = r.rest[size:end], r.rest[end:]
	return data, true
}

// Read gives the snapshot of the filters. It returns io.EOF only if the backup is whole.
func (r *Reader) Read(buffer []byte) (int, error) {
	for r.kind == filtersChunk && len(r.rest) == 0 {
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
	switch r.kind {
	case endChunk:
		return 0, r.chunks.End()
	case filtersChunk:
		n := copy(buffer, r.rest)
		r.rest, r.FilterBytes = r.rest[n:], r.FilterBytes+int64(n)
		return n, nil
	}
	return 0, chunked.ErrDamaged
}

// Verify reads a whole backup, and describes it.
func Verify(file io.Reader) (string, error) {
	var usesDatabase bool
	r, err := Open(file)
	if err == nil {
		err = r.Records(func(entries []engine.Entry) error {
			usesDatabase = usesDatabase || slices.ContainsFunc(entries, collection.IsInDatabase)
			return nil
		})
	}
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	if err != nil {
		return "", err
	}
	description := fmt.Sprintf("%s and %d bytes of filters, taken at %s by nextid %s",
		command.Counted(r.RecordCount, "record", "records"), r.FilterBytes,
		r.Taken.UTC().Format(time.RFC3339), r.Version)
	switch missing := r.MissingFilters; {
	case r.InCluster && missing == nil:
		description += ", without the filters of the cluster's other servers"
	case r.InCluster && *missing > 0:
		description += fmt.Sprintf(", without %s on servers that were down or ran an older nextid",
			command.Counted(*missing, "filter", "filters"))
	}
	if usesDatabase {
		description += ". Links, jobs and schedules are NOT in it: back them up with pg_dump --schema nextid"
	}
	return description, nil
}
