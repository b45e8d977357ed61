package test

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// This follows the Dockerfile's build command, variables, entry point and health check, with no Docker engine.
func TestDockerfile(t *testing.T) {
	testkit.Long(t)
	dockerfile, err := os.ReadFile(filepath.Join(testkit.Root(), "Dockerfile"))
	testkit.Must(t, err)
	instruction := func(pattern string) string {
		found := regexp.MustCompile(`(?m)^` + pattern + `$`).FindSubmatch(dockerfile)
		if found == nil {
			t.Fatalf("the Dockerfile has no line like %s", pattern)
		}
		return string(found[1])
	}
	out := t.TempDir()
	build := exec.Command("sh", "-c", strings.ReplaceAll(instruction(`RUN (.*go build.*)`), "/out/", out+"/"))
	build.Dir = testkit.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	binary, err := elf.Open(filepath.Join(out, "nextid"))
	testkit.Must(t, err)
	defer binary.Close()
	if binary.Section(".interp") != nil || instruction(`USER (\d+).*`) == "0" {
		t.Error("the binary is not static, or it runs as root")
	}

	port := harness.FreePort()
	env := append(strings.Fields(strings.ReplaceAll(instruction(`ENV (.*)`), instruction(`VOLUME (.*)`), out+"/data")),
		"NEXTID_BIND=127.0.0.1", "NEXTID_PORT="+port, "NEXTID_HTTP_ADDR="+freeAddress())
	run := func(list string) *harness.Process {
		var words []string
		list = strings.ReplaceAll(list, instruction(`COPY --from=build /out/nextid (.*)`), out+"/nextid")
		testkit.Must(t, json.Unmarshal([]byte(list), &words))
		process, err := harness.Start(env, words[0], words[1:]...)
		testkit.Must(t, err)
		t.Cleanup(process.Kill)
		return process
	}
	server := run(instruction(`ENTRYPOINT (.*)`))
	testkit.Must(t, server.AwaitAnswer(harness.Loopback(port)))
	testkit.Dial(t, harness.Loopback(port)).Int("NEXTID")
	healthy := run(instruction(`HEALTHCHECK .* CMD (.*)`)).Wait()
	if _, err := os.Stat(filepath.Join(out, "data", "FORMAT")); err != nil || healthy != 0 || server.Stop() != 0 {
		t.Errorf("the volume: %v; the health check: %d; the server:\n%s", err, healthy, server.Output())
	}
}
