package zones

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	_ "time/tzdata" // It puts a zip archive of the zones in the binary.
)

const (
	// The archive is not compressed, and begins with a header, its first file's name, and that file.
	zipFileMagic, zipFileHeaderSize = "PK\x03\x04", 30
	firstZone                       = "Africa/AbidjanTZif"
	zipEndMagic, zipEndSize         = "PK\x05\x06", 22
	largestArchive                  = 1 << 20
)

// embeddedZones is time/tzdata's archive. Go offers it only for names that the machine lacks,
// so it is read from the executable. Its checksums prove the find.
var embeddedZones = sync.OnceValues(func() (*zip.Reader, error) {
	path, err := os.Executable()
	if runtime.GOOS == "linux" && err == nil {
		path = "/proc/self/exe" // An upgrade may have replaced the file.
	}
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return findArchive(file)
})

func findArchive(file io.ReaderAt) (*zip.Reader, error) {
	buffer := make([]byte, largestArchive)
	for offset := int64(0); ; {
		n, err := file.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if n < zipFileHeaderSize+len(firstZone) {
			return nil, errors.New("the executable has no zone data")
		}
		data := buffer[:n]
		start := bytes.Index(data[zipFileHeaderSize:], []byte(firstZone))
		switch {
		case start < 0: // The next read overlaps, in case the name was cut.
			offset += int64(n - zipFileHeaderSize - len(firstZone) + 1)
		case !bytes.HasPrefix(data[start:], []byte(zipFileMagic)): // such as the constant above
			offset += int64(start + 1)
		case start > 0:
			offset += int64(start)
		default:
			return openArchive(data)
		}
	}
}

// openArchive ignores what follows the archive.
func openArchive(data []byte) (*zip.Reader, error) {
	size := bytes.Index(data, []byte(zipEndMagic)) + zipEndSize
	archive, err := zip.NewReader(bytes.NewReader(bytes.Clone(data[:min(size, len(data))])), int64(size))
	if err != nil {
		return nil, fmt.Errorf("reading the executable's zone data: %w", err)
	}
	return archive, nil
}
