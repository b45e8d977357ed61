package series

import (
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestSeriesThatTheBackupLacksRepeatsNothing(t *testing.T) {
	alone(t, func(_ *testing.T, f *fixture) {
		f.raise(60)
		f.raise(40)
		f.Script(`
			SERIES.CREATE o {YY}{MM}{DD}-{SEQ:4} -> +OK
			SERIES.NEXT o -> $261226-0101
			SERIES.CREATE i {SEQ:4} LEDGER -> +OK
			SERIES.NEXT i -> -ERR the ledger has been restored…
			SERIES.CREATE short {SEQ:2} -> -ERR the data has been restored…LOST…
			SERIES.CREATE short {SEQ:2} LOST 10 -> +OK
			SERIES.CREATE short {SEQ:2} -> +OK
			SERIES.NEXT short -> $11
			SERIES.CREATE code {CODE:8} LOST 10 -> -ERR the data has been restored…LOST 0
			SERIES.CREATE code N{CODE:8} LOST 0 -> +OK
			SERIES.CREATE new {SEQ} LEDGER LOST 0 -> +OK
			SERIES.NEXT new -> $1`)
		f.setClock("2026-12-27 12:00")
		f.Script("SERIES.NEXT o -> $261227-0001\nSERIES.CREATE later {YY}{MM}{DD}-{HIDDEN:4} -> +OK")
		f.setClock("2026-12-26 12:00")
		f.Script("SERIES.NEXT later -> $261227-…")
	})
}

func TestLossIsMovedWithTheSeries(t *testing.T) {
	alone(t, func(t *testing.T, from *fixture) {
		to := from.copyOf()
		from.raise(100)
		carry, err := NewCarrier(t.Context(), from.Runner.Keys.Engine)
		testkit.Must(t, err)
		for _, span := range MovedRanges {
			for _, record := range from.records(span) {
				carryTwice := func(tx *engine.Tx) error {
					tx.Fail(carry(tx, record))
					return carry(tx, record)
				}
				testkit.Must(t, to.Runner.Keys.Engine.Update(t.Context(), carryTwice))
			}
		}
		to.Script("SERIES.CREATE o {SEQ} -> +OK\nSERIES.NEXT o -> $101")
	})
}
