package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// directKey names, in a connection's own data, whether it reaches PostgreSQL with no pooler in between.
const directKey = "direct"

// noteIfDirect knows a pooler by the process ID that it makes up, since it has no one process to name.
func noteIfDirect(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid)
	conn.PgConn().CustomData()[directKey] = pid == conn.PgConn().PID()
	return err
}

func isDirect(conn *pgx.Conn) bool { return conn.PgConn().CustomData()[directKey] == true }

// prepareIfDirect spares PostgreSQL parsing and planning statements at each use. Through a pooler that cannot be
// done, since a prepared statement belongs to a session.
func prepareIfDirect(ctx context.Context, conn *pgx.Conn, statements []*pgx.QueuedQuery) error {
	if !isDirect(conn) {
		return nil
	}
	for _, statement := range statements {
		if _, err := conn.Prepare(ctx, statement.SQL, statement.SQL); err != nil { // It makes a trip only once.
			return err
		}
	}
	return nil
}
