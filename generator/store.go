package generator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// A Mark is all that a Generator must remember across a restart.
type Mark struct {
	// Layout and Epoch are kept because IDs made under others could collide.
	Layout string    `json:"layout"`
	Epoch  time.Time `json:"epoch"`
	// Ceiling is later than the time in every ID issued.
	Ceiling time.Time `json:"ceiling"`
	// Clock is a wall-clock reading, by which the next start notices a rollback.
	Clock time.Time `json:"clock"`
}

// A Store keeps the Mark of one Generator, which makes one call at a time.
type Store interface {
	// Load returns the zero Mark only if it is certain that none was ever saved.
	Load(ctx context.Context) (Mark, error)
	// Save returns nil only once the mark is durable. A Save that failed may
	// still take effect, but not after a later one has.
	Save(ctx context.Context, mark Mark) error
}

// check refuses a mark that was made under another layout or epoch.
func (m Mark) check(layout Layout) error {
	if m == (Mark{}) || m.Layout == layout.String() && m.Epoch.Equal(layout.Epoch()) {
		return nil
	}
	return fmt.Errorf("its IDs have layout %s and epoch %s, and layout %v and epoch %s could repeat them; "+
		"to change, start afresh elsewhere, with a minimum ID above all those in use",
		m.Layout, formatTime(m.Epoch), layout, formatTime(layout.Epoch()))
}

type noStore struct{}

func (noStore) Load(context.Context) (Mark, error) { return Mark{}, nil }
func (noStore) Save(context.Context, Mark) error   { return nil }

// FileStore keeps the mark in a small JSON file, in a directory that must
// exist. It does not lock the file: give each process a path of its own.
func FileStore(path string) Store { return fileStore(path) }

type fileStore string

func (path fileStore) Load(context.Context) (Mark, error) {
	data, err := os.ReadFile(string(path))
	if errors.Is(err, fs.ErrNotExist) {
		return Mark{}, nil
	}
	if err != nil {
		return Mark{}, err
	}
	var mark Mark
	if err := json.Unmarshal(data, &mark); err != nil {
		return Mark{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if mark.Ceiling.IsZero() {
		return Mark{}, fmt.Errorf("%s is damaged: it has no ceiling", path)
	}
	return mark, nil
}

func (path fileStore) Save(_ context.Context, mark Mark) error {
	data, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	draft, err := os.Create(string(path) + ".new")
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), string(path)); err != nil {
		return err
	}
	return syncDirectory(filepath.Dir(string(path)))
}

func syncDirectory(path string) error {
	if runtime.GOOS == "windows" { // It cannot sync a directory.
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
