package postgres

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
)

func TestStatementsArePreparedOnlyWithNoPooler(t *testing.T) {
	database := testpg.Start(t, "fsync=off")
	for address, want := range map[string]int{database.Address: 1, database.Pool(t): 0} {
		config, err := parseURL(testpg.URLAt(address, "postgres"), "")
		testkit.Must(t, err)
		conn, err := pgx.ConnectConfig(t.Context(), config.ConnConfig)
		testkit.Must(t, err)
		testkit.Must(t, noteIfDirect(t.Context(), conn))
		testkit.Must(t, prepareIfDirect(t.Context(), conn, []*pgx.QueuedQuery{{SQL: "SELECT 1"}}))
		var prepared int
		testkit.Must(t, conn.QueryRow(t.Context(), "SELECT count(*) FROM pg_prepared_statements").Scan(&prepared))
		testkit.Equal(t, prepared, want)
		testkit.Must(t, conn.Close(t.Context()))
	}
}

func TestAPoolersSessionIsNotLeftListening(t *testing.T) {
	database := testpg.Start(t, "fsync=off")
	for address, want := range map[string]error{database.Address: nil, database.Pool(t): errPooled} {
		e, err := New(Options{URL: testpg.URLAt(address, "postgres"), Writers: 1})
		testkit.Must(t, err)
		conn, err := pgx.ConnectConfig(t.Context(), e.hints.config)
		testkit.Must(t, err)
		if err := e.hints.subscribe(t.Context(), conn); !errors.Is(err, want) {
			t.Errorf("at %s: got %v, want %v", address, err, want)
		}
		testkit.Must(t, errors.Join(conn.Close(t.Context()), e.Close()))
	}
}
