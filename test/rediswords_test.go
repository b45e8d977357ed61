package test

import (
	"strings"
	"testing"
)

// Clients match on these errors.
func TestRefusalsHaveRedisWords(t *testing.T) {
	redis, ours := startRedis(t), startNode(t).dial()
	for _, request := range []string{
		"EXPIRE k 1 soon", "PEXPIRE k 1 NX Soon", "EXPIREAT k 1 NX XX soon", "PEXPIREAT k 1 GT 5",
		"EXPIRE k 1 NX XX", "EXPIRE k 1 GT LT",
		"AUTH secret", "AUTH ann secret", "AUTH default secret", "AUTH a b c", "AUTH",
	} {
		words := strings.Fields(request)
		got, want := ours.Do(words...).String(), redis.Do(words...).String()
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", request, got, want)
		}
	}
}
