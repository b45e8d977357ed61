//go:build linux

// Bench runs redis-benchmark against nextid and its peer in turn, and prints
// the medians. It needs Redis's programs on the PATH, and for some rows etcd, nginx, wrk or strace.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/test/harness"
)

// A bench is one run of the program.
type bench struct {
	ctx         context.Context
	dir         string
	binary      string
	rounds      int
	scale       float64
	only        *regexp.Regexp
	matched     bool // whether only has let any row run
	serverArgs  []string
	bloomModule string
	valkey      string
	running     []*harness.Process
	// lastHeader is that of the table which is being printed.
	lastHeader string
}

var suites = []func(*bench) error{
	idSuite, userSuite, sequenceSuite, manySequencesSuite, getSuite, setSuite, memorySuite,
	bloomSuite, largeFilterSuite, smallFiltersSuite,
	clusterSuite, lockSuite, linkSuite, apiSuite, manyLinksSuite, jobSuite, claimCostSuite,
	seriesSuite, onceSuite,
	messageSuite, hashSuite,
	bitmapSuite, windowSuite, postgresSuite,
	neighbourSuite, slowDiskSuite, largeDeleteSuite, floodSuite, growthSuite,
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if port := os.Getenv(responderPortVariable); port != "" {
		return respond(port, os.Getenv(responderReplyVariable))
	}
	b := &bench{}
	pflag.IntVar(&b.rounds, "rounds", 5, "runs of each row against each server")
	pflag.Float64Var(&b.scale, "scale", 1, "multiplies the number of requests in a run")
	only := pflag.String("only", "", "run just the rows that match this regular expression")
	parent := pflag.String("dir", "", "where to keep the servers' data (default: the system's temporary folder)")
	pflag.StringVar(&b.binary, "binary", "", "the path of a nextid to measure (default: build this source)")
	pflag.StringArrayVar(&b.serverArgs, "server-flag", nil, "a flag for nextid, for experiments")
	pflag.StringVar(&b.bloomModule, "redisbloom", "", "the path of RedisBloom 8's module, redisbloom.so")
	pflag.StringVar(&b.valkey, "valkey", "", "the path of valkey-server, for a second peer")
	pflag.Parse()
	if b.only, err = regexp.Compile(*only); err != nil {
		return err
	}
	if b.rounds < 1 || b.scale <= 0 {
		return fmt.Errorf("--rounds and --scale must be above 0")
	}
	if err := describeMachine(); err != nil {
		return err
	}

	var stop context.CancelFunc
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.dir, err = os.MkdirTemp(*parent, "nextid-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.binary == "" {
		b.binary, err = harness.Build(b.dir, "nextid")
	} else {
		b.binary, err = filepath.Abs(b.binary) // A bare name would be looked for on the PATH.
	}
	if err != nil {
		return err
	}
	for _, suite := range suites {
		err := suite(b)
		b.stopAll()
		b.lastHeader = ""
		if err != nil {
			return err
		}
	}
	if !b.matched {
		return fmt.Errorf("no row matches --only %q", *only)
	}
	return nil
}

// scaled applies --scale to a count.
func (b *bench) scaled(count int) int { return max(1, int(float64(count)*b.scale)) }

func describeMachine() error {
	var peer []byte
	for _, tool := range []string{"redis-benchmark", "redis-server"} {
		var err error
		if peer, err = exec.Command(tool, "--version").Output(); err != nil {
			return fmt.Errorf("%w; install Redis 8.8, for example conda-forge's redis-server", err)
		}
	}
	cpus, _ := os.ReadFile("/proc/cpuinfo") // The model is only for the reader.
	model := regexp.MustCompile(`model name\s*: (.*)|$`).FindSubmatch(cpus)[1]
	version, _, _ := strings.Cut(string(peer), " sha")
	fmt.Printf("%d cores of %s; %s; %s\n", runtime.NumCPU(), model, runtime.Version(), version)
	return nil
}
