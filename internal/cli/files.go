package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

const standardStream = "-"

// writeFile replaces a file only once the new one is whole.
func writeFile(path string, write func(io.Writer) error) error {
	if path == standardStream {
		return write(os.Stdout)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	draft, err := os.OpenFile(path+"."+rand.Text()[:8], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	err = errors.Join(write(draft), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		defer folder.Close()
		_ = folder.Sync() // Not every system can.
	}
	return nil
}

// readFile shows how far the reading has got.
func readFile(path string, read func(io.Reader) error) (err error) {
	file := os.Stdin
	if path != standardStream {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return read(io.TeeReader(file, newProgress(info.Size(), "bytes")))
}

// progress prints a line to standard error each second. Its total may be 0 if that is unknown.
type progress struct {
	total, done int64
	unit        string
	shown       time.Time
}

func newProgress(total int64, unit string) *progress {
	return &progress{total: total, unit: unit, shown: time.Now()}
}

func (p *progress) add(count int) {
	p.done += int64(count)
	if time.Since(p.shown) >= time.Second {
		p.show()
	}
}

func (p *progress) show() {
	p.shown = time.Now()
	if p.done > p.total || p.total == 0 {
		fmt.Fprintf(os.Stderr, "%d %s\n", p.done, p.unit)
	} else {
		fmt.Fprintf(os.Stderr, "%3d%%  %d of %d %s\n", 100*p.done/p.total, p.done, p.total, p.unit)
	}
}

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.add(len(data))
	return len(data), nil
}
