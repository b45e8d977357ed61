package local

import "github.com/cockroachdb/pebble/v2/vfs"

var padding [256 << 10]byte

// A paddedFile is a log that keeps zeros ahead of its records. A sync then overwrites
// blocks that the file already has, and takes half the time of one that must also store a new size.
// Pebble expects such a tail, since it reuses old logs for the same reason.
type paddedFile struct {
	vfs.File
	written, size int64
}

func newPaddedFile(file vfs.File) *paddedFile {
	f := &paddedFile{File: file}
	if info, err := file.Stat(); err == nil {
		f.size = info.Size()
	}
	return f
}

func (f *paddedFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.written += int64(max(n, 0))
	// Large writes spend their time on the bytes, so padding would only double that.
	if err == nil && f.written >= f.size && len(data) < len(padding)/16 {
		_, _ = f.WriteAt(padding[:], f.written) // The log works without it, as it must on a disk that is nearly full.
		f.size = f.written + int64(len(padding))
	}
	return n, err
}
