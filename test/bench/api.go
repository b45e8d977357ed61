//go:build linux

package main

import "github.com/nextid-project/nextid/test/harness"

func apiSuite(b *bench) error {
	const title = "GET /v1/id under wrk, beside nginx's fixed reply"
	if !b.wants(title) {
		return nil
	}
	site := harness.Loopback(harness.FreePort())
	if _, err := b.nextid("--api-addr", site)(); err != nil {
		return err
	}
	const fixedReply = `default_type application/json; return 200 '{"id":"924220497409867787"}\n'`
	return b.compareWithNginx(title, 0.8, site, "/v1/id", fixedReply)
}
