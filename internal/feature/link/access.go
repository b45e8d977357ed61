package link

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

var writeAnyKey = []command.Need{{Permission: command.ToWrite, AllKeys: true}}

// keyed starts the Access of a command that takes a key, which may be percent-encoded or part of a short URL.
func (l *Links) keyed(categories category.Set) command.Access {
	return command.In(categories).Spelled(func(word []byte) []byte {
		key, err := l.Site.keyIn(string(word))
		if err != nil { // The command will fail in the same way.
			return word
		}
		return []byte(key)
	})
}

// toGenerate is for a link with no alias, whose key could be any.
func toGenerate(call *command.Call) []command.Need {
	if call.Has(aliasArg) {
		return nil
	}
	return writeAnyKey
}

// toShare is for a shared link, whose key is then given to everyone who adds its URL.
func toShare(call *command.Call) []command.Need {
	if kind(call.Int(kindArg)) != shared {
		return nil
	}
	return writeAnyKey
}
