//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nextid-project/nextid/test/harness"
)

const longURL = "https://www.example.com/articles/2026/12/a-title-of-the-usual-length?utm_source=newsletter&id="

const nginxConfig = `daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	server { listen 127.0.0.1:%s reuseport; %s; }
}`

func linkSuite(b *bench) error {
	site := harness.Loopback(harness.FreePort())
	nextid := b.nextid("--link-addr", site)
	redirectsErr := b.compareRedirects("Hot redirects under wrk, beside nginx's fixed 302", nextid, site)
	const newURL = longURL + "__rand_int__"
	return errors.Join(redirectsErr, b.compare(comparison{
		title: "LINK.ADD of new URLs, beside SET with appendfsync always",
		ours:  side{server: nextid, command: randomItems + "LINK.ADD " + newURL},
		peer:  side{server: b.durableRedis(), command: randomItems + "SET link:__rand_int__ " + newURL},
		reply: "$7\r\nabcdefg\r\n",
		rows: []row{
			{load: load{oneClient.options, 3000}, ratio: 0.9},
			{load: load{fiftyClients.options, 50_000}, ratio: 0.9},
		},
		strict: true,
	}))
}

func (b *bench) compareRedirects(title string, server lazy, site string) error {
	if !b.wants(title) {
		return nil
	}
	nextid, err := server()
	if err != nil {
		return err
	}
	if err := nextid.ask("LINK.ADD " + longURL + " ALIAS hotlink"); err != nil {
		return err
	}
	return b.compareWithNginx(title, 0.85, site, "/hotlink", `return 302 "`+longURL+`"`)
}

// compareWithNginx gives nginx the directives for a fixed reply.
func (b *bench) compareWithNginx(title string, ratio float64, site, path, directives string) error {
	port := harness.FreePort()
	config := filepath.Join(b.dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, port, directives), 0o600); err != nil {
		return err
	}
	nginx, err := b.start(port, nil, "nginx", "-e", "stderr", "-p", b.dir, "-c", config)
	if err != nil {
		return err
	}
	defer nginx.Stop() // Killing it would leave its workers.
	return b.compareRates(title, ratio, b.wrk(site+path), b.wrk(harness.Loopback(port)+path))
}

var wrkRate = regexp.MustCompile(`Requests/sec:\s*(\S+)`)

func (b *bench) wrk(address string) trial {
	return func() (float64, error) {
		seconds := strconv.Itoa(max(1, int(3*b.scale)))
		wrk := exec.CommandContext(b.ctx, "wrk", "-t1", "-c50", "-d"+seconds, "http://"+address)
		output, err := wrk.CombinedOutput()
		found := wrkRate.FindSubmatch(output)
		hasErrors := strings.Contains(string(output), "Non-2xx") || strings.Contains(string(output), "errors")
		if err != nil || found == nil || hasErrors {
			return 0, errors.Join(err, fmt.Errorf("wrk printed %q", output))
		}
		return strconv.ParseFloat(string(found[1]), 64)
	}
}

// manyLinksSuite looks up links at random among all that there are, after a restart.
func manyLinksSuite(b *bench) error {
	if !b.wants("Cold lookups of links") {
		return nil
	}
	server, err := b.startNextid()
	fmt.Print("\n| links | added /s | peak MB while adding | disk MB | cold LINK.GET µs | at -c 50 /s | then MB |\n" +
		"|--:|--:|--:|--:|--:|--:|--:|\n")
	var keys [][7]byte
	for _, total := range []int{int(1e6 * b.scale), int(1e7 * b.scale)} {
		if err != nil {
			return err
		}
		began, first := time.Now(), len(keys)
		add := func(i int) []string { return []string{"LINK.ADD", longURL + strconv.Itoa(first+i)} }
		keep := func(key string) { keys = append(keys, [7]byte([]byte(key))) }
		err := server.fill(total-first, add, keep)
		addRate, count := float64(total-first)/time.Since(began).Seconds(), len(keys)
		_, peak, memoryErr := server.Memory()
		if err = errors.Join(err, memoryErr); err != nil {
			return err
		}
		server.Stop()
		if server, err = b.startNextidIn(server.dir); err != nil {
			return err
		}
		lookUp := server.cycler(func(c conn, _ string) error {
			return c.try("LINK.GET", string(keys[rand.N(count)][:]))
		})
		alone, err1 := b.cyclesPerSecond(1, lookUp)()
		together, err2 := b.cyclesPerSecond(50, lookUp)()
		memory, _, err3 := server.Memory()
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		fmt.Printf("| %s | %s | %d | %d | %.0f | %s | %d |\n",
			thousands(float64(count)), thousands(addRate), peak/1e6, harness.DiskUse(server.dir)/1e6,
			1e6/alone, thousands(together), memory/1e6)
	}
	return nil
}
