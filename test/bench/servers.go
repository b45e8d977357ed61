//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/test/harness"
)

// A target is a running server.
type target struct {
	*harness.Process
	port string
	dir  string
	web  string // where nextid has its metrics
	// twin is Valkey with the same settings, if this is Redis and there is one.
	twin *target
}

// ask sends commands with redis-cli, and fails if any does.
func (t target) ask(commands ...string) error {
	if len(commands) == 0 {
		return nil
	}
	cli := exec.Command("redis-cli", "-p", t.port, "--no-raw")
	cli.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	output, err := cli.CombinedOutput()
	if err != nil || bytes.Contains(output, []byte("(error)")) {
		return errors.Join(err, fmt.Errorf("%q: %s", commands, output))
	}
	return nil
}

// startNextid uses default flags, so durability and metrics are on.
func (b *bench) startNextid(args ...string) (target, error) {
	dir, err := os.MkdirTemp(b.dir, "nextid")
	if err != nil {
		return target{}, err
	}
	return b.startNextidIn(dir, args...)
}

func (b *bench) startNextidIn(dir string, args ...string) (target, error) {
	return b.startNextidBy([]string{b.binary}, dir, args...)
}

// startNextidBy takes a command line that ends with the binary.
func (b *bench) startNextidBy(program []string, dir string, args ...string) (target, error) {
	port, web := harness.FreePort(), harness.Loopback(harness.FreePort())
	started, err := b.start(port, nil, program[0], slices.Concat(
		program[1:], []string{"--port", port, "--http-addr", web, "--dir", dir}, b.serverArgs, args)...)
	started.dir, started.web = dir, web
	return started, err
}

func (b *bench) startRedis(args ...string) (target, error) {
	redis, err := b.startPeer("redis-server", args)
	if err != nil || b.valkey == "" || slices.Contains(args, "--loadmodule") {
		return redis, err
	}
	valkey, err := b.startPeer(b.valkey, args)
	redis.twin = &valkey
	return redis, err
}

func (b *bench) startPeer(program string, args []string) (target, error) {
	dir, err := os.MkdirTemp(b.dir, "redis")
	if err != nil {
		return target{}, err
	}
	port := harness.FreePort()
	common := []string{"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", ""}
	return b.start(port, nil, program, append(common, args...)...)
}

func (b *bench) startResponder(reply string) (target, error) {
	self, err := os.Executable()
	if err != nil {
		return target{}, err
	}
	port := harness.FreePort()
	return b.start(port, []string{responderPortVariable + "=" + port, responderReplyVariable + "=" + reply}, self)
}

func (b *bench) start(port string, env []string, program string, args ...string) (target, error) {
	process, err := harness.Start(env, program, args...)
	if err != nil {
		return target{}, err
	}
	b.running = append(b.running, process)
	return target{Process: process, port: port}, process.AwaitAnswer(harness.Loopback(port))
}

func (b *bench) stopAll() {
	for _, process := range b.running {
		process.Kill()
	}
	b.running = nil
}
