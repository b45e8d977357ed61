package transact

import (
	"context"
	"fmt"
)

// A Format is the version of the stored records. Raising it shuts out older releases, and fails while one is running.
type Format interface {
	Format() int
	RaiseFormat(ctx context.Context, version int) error
}

// NeedFormat comes before a write that releases older than a version would misread. The Body must return its error.
// The format is then raised, and the transaction is run again. If the format cannot be raised, the command is refused
// with an error that names what could not be stored.
func (r *Runner) NeedFormat(version int, what string) error {
	if r.Format == nil || r.Format.Format() >= version {
		return nil
	}
	return oldFormat{r.Format, version, what}
}

// oldFormat is a [Precondition].
type oldFormat struct {
	format  Format
	version int
	what    string
}

func (o oldFormat) Error() string { return o.what + " cannot be stored yet" }

func (o oldFormat) Meet(ctx context.Context) error {
	if err := o.format.RaiseFormat(ctx, o.version); err != nil {
		return fmt.Errorf("%s: %w", o.Error(), err)
	}
	return nil
}
