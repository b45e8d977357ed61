package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

var errContended = command.TryAgain.Errorf("other transactions in PostgreSQL kept the same rows locked")

// The starts of PostgreSQL's error codes.
var (
	// A duplicate key, a deadlock, or a lock that was not had in time.
	conflictCodes = []string{"23505", "40", "55P03"}
	// A value that the database will not take.
	dataCodes = []string{"22", "23", "54"}
	// An error that begin_work raises, a missing schema, table or function,
	// or a statement's description that is out of date.
	schemaCodes = []string{"NX", "3F", "42", "0A"}
	// A login, a database's name or a privilege.
	settingCodes = []string{"28", "3D", "42"}
	// These may follow a commit that was made.
	connectionCodes = []string{"08", "57P", "58", "XX"}
)

func hasCode(err error, codes []string) bool {
	answer, isAnswer := errors.AsType[*pgconn.PgError](err)
	return isAnswer && slices.ContainsFunc(codes, func(code string) bool {
		return strings.HasPrefix(answer.Code, code)
	})
}

// isRefused reports whether a commit surely was not made.
func isRefused(err error) bool {
	answer, isAnswer := errors.AsType[*pgconn.PgError](err)
	if isAnswer {
		return answer.SeverityUnlocalized == "ERROR" && !hasCode(err, connectionCodes)
	}
	return pgconn.SafeToRetry(err)
}

// isMistake reports whether the settings or the database are wrong, so that it is no use to wait.
func isMistake(err error) bool {
	return errors.Is(err, engine.ErrWrongStore) || hasCode(err, settingCodes)
}

// A failure gives an error of the database the code of its kind.
type failure struct{ kind, cause error }

// Error is for clients, so it leaves out the user and the address that a failure to connect names.
func (f failure) Error() string {
	if _, isConnecting := errors.AsType[*pgconn.ConnectError](f.cause); isConnecting {
		return fmt.Sprintf("%v: PostgreSQL cannot be reached; the server's log says why", f.kind)
	}
	return fmt.Sprintf("%v: PostgreSQL: %v", f.kind, f.cause)
}

func (f failure) Unwrap() []error { return []error{f.kind, f.cause} }

func unavailable(cause error) error { return failure{engine.ErrUnavailable, cause} }
func uncertain(cause error) error   { return failure{engine.ErrUncertain, cause} }

// abandoned is for a caller that has gone, which is no fault of the database.
func abandoned(cause error) error { return fmt.Errorf("%w: %w", engine.ErrUnavailable, cause) }
