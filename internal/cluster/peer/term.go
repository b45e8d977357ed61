package peer

import "github.com/google/uuid"

// TermsPrefix starts the keys of the Terms.
const TermsPrefix = "cluster/terms/"

// TermKey is the engine's key of a folder's Term.
func TermKey(folder uuid.UUID) string { return TermsPrefix + folder.String() }

// A Term is how long a server may go on relying on its lease after its contact record has gone. It is written
// along with that record, but has no lease, so a revocation leaves it. The first release writes none.
type Term struct {
	Seconds int64 `json:"seconds"`
}
