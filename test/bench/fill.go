//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/nextid-project/nextid/internal/testkit"
)

// fill sends many requests in pipelines.
func (t target) fill(count int, request func(i int) []string, use func(reply string)) error {
	const atOnce = 1000
	c, err := t.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	for first := 0; first < count && err == nil; first += atOnce {
		var pipeline []byte
		for i := first; i < min(count, first+atOnce); i++ {
			pipeline = append(pipeline, testkit.Request(request(i)...)...)
		}
		_, err = c.Write(pipeline)
		for i := first; i < min(count, first+atOnce) && err == nil; i++ {
			var reply testkit.Value
			reply, err = c.receive()
			if err == nil {
				use(reply.Text)
			}
		}
	}
	return err
}

// fillNumbered sends a request once for each value that "-r count" can give to its __rand_int__.
func (t target) fillNumbered(count int, request string) error {
	return t.fill(count, func(i int) []string { return strings.Fields(numbered(request, i)) }, func(string) {})
}

// numbered writes a number as redis-benchmark does.
func numbered(text string, i int) string {
	return strings.ReplaceAll(text, "__rand_int__", fmt.Sprintf("%012d", i))
}
