package series

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/transact"
)

// permittedDefinitions passes over any number of others' series, since a cursor that ended on one would spell its name.
func permittedDefinitions(call *command.Call, tx *transact.Tx, span engine.Range, count int) (found []engine.Entry) {
	for {
		records := tx.Scan(span, maxPage)
		for _, record := range records {
			if len(found) < count && call.Permits(command.ToInspect, record.Key[len(definitionPrefix):]) {
				found = append(found, record)
			}
		}
		if len(found) == count || len(records) < maxPage {
			return found
		}
		span = span.After(records[len(records)-1].Key)
	}
}
