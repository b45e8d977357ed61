// Package command is the vocabulary that the server and the command families
// share: what a command is, how its arguments are read, and how it answers.
package command

import "fmt"

// A Spec is all that is known of a command. Arity, parsing, key positions,
// permissions, COMMAND DOCS, metric labels and the manual come from it.
type Spec struct {
	// Name is in upper case. A subcommand's is its own word alone.
	Name string
	// Summary is one sentence. Details is Markdown, for the manual.
	Summary, Details string
	Args             []*Arg
	Flags            Flags
	// Access says what a user needs. Every command with a Run has one.
	Access Access
	// MaxWords and UnknownOption are for matching another server's errors exactly.
	MaxWords      int
	UnknownOption error
	// AddedOptions are those that the other server lacks. A request that has one may pass MaxWords.
	AddedOptions []*Arg
	// UnknownOptionPrefix replaces UnknownOption where the other server's error ends with the option itself.
	UnknownOptionPrefix string
	// Run writes one reply, or returns an error, which replaces what it wrote.
	Run func(*Call) error
	// Warm, if set, sees this request and the unchecked ones pipelined after it,
	// and says how many may run before it is called again. It may only fetch memory.
	Warm        func(call *Call, requests [][][]byte) int
	Subcommands []Spec
	// StoresWith are the options with which the command uses durable state, even if its family has no Scope.
	StoresWith []*Arg
}

// Flags are the ways in which a command differs from the ordinary.
type Flags uint16

// The flags of a Spec.
const (
	// Writes marks a command that changes state.
	Writes Flags = 1 << iota
	// NoAuth lets a command run before AUTH.
	NoAuth
	// NotQueued runs a command at once, even after MULTI.
	NotQueued
	// OnConnection marks a command that reads or changes its connection's state, as NoAuth and NotQueued ones also do.
	OnConnection
	// NoMulti refuses a command after MULTI.
	NoMulti
	// NoScript refuses a command to scripts, which may call the others of its family.
	NoScript
	// LikeRedis reads arguments as Redis does: a repeated option is allowed, and
	// errors have Redis's exact words, which clients match.
	LikeRedis
	// AtOwner marks a command that, in a cluster, runs on the server that holds its first key's filter.
	AtOwner
	// Brief marks an AtOwner command with one key, whose work and reply are about as small as its request.
	// Many clients' can then share a connection to the owner.
	Brief
	// CountsKeys marks a command whose second argument says how many of those after it are keys.
	CountsKeys
	// WhileSubscribed lets a command run on a RESP2 connection that has subscriptions.
	WhileSubscribed
	// TakesOnce asks package once to give the command its option. The reply must be the same in RESP2 and
	// RESP3, and the handler may use durable state only through the transactions of its Call.
	TakesOnce
)

// Has reports whether flag is set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// A Family is a set of commands on one subject.
type Family struct {
	// Group names the family in COMMAND DOCS, and Title in the manual.
	Group, Title string
	// Intro is Markdown that opens its part of the manual.
	Intro string
	Specs []Spec
	// Light families need no disk. A connection that keeps to them does not queue behind one that does not.
	Light bool
	// Scope, if set, names the durable state that the commands use. They can then share a
	// transaction: in a MULTI with all others that have a Scope, and in a pipeline with those of the same.
	Scope string
	// Info, if set, gives the section of INFO that InfoTitle names.
	InfoTitle string
	Info      func() []InfoField
	// Metrics, if set, is called once.
	Metrics func() Metrics
}

// An InfoField is one line of INFO.
type InfoField struct{ Name, Value string }

// Field makes an InfoField.
func Field[T ~string | ~int | ~int64 | ~uint64](name string, value T) InfoField {
	return InfoField{name, fmt.Sprint(value)}
}
