// Package category is Redis's ACL categories. A command that Redis has is in exactly those that Redis puts it in.
package category

import "slices"

// A Set is any number of categories.
type Set uint32

// The categories, in Redis's order. Every command is either Fast or Slow.
const (
	Keyspace Set = 1 << iota
	Read
	Write
	Hash
	String
	Bitmap
	PubSub
	Admin
	Fast
	Slow
	Blocking
	Dangerous
	Connection
	Transaction
	Scripting
	Bloom

	// Operator is where Redis puts most of the commands that are for whoever runs the server.
	Operator = Admin | Slow | Dangerous
)

var names = []string{
	"keyspace", "read", "write", "hash", "string", "bitmap", "pubsub", "admin",
	"fast", "slow", "blocking", "dangerous", "connection", "transaction", "scripting", "bloom",
}

// All has every category.
const All = Bloom<<1 - 1

// Named returns the category with a name in lower case, or the empty Set.
func Named(name string) Set {
	if i := slices.Index(names, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Has reports whether any of the others is in the Set.
func (s Set) Has(others Set) bool { return s&others != 0 }

// Names lists the categories.
func (s Set) Names() (list []string) {
	for i, name := range names {
		if s.Has(1 << i) {
			list = append(list, name)
		}
	}
	return list
}
