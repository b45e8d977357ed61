package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// Go looks here first, and the build's image keeps its authorities here too.
func TestImageHasCertificateAuthorities(t *testing.T) {
	t.Parallel()
	const bundle = "/etc/ssl/certs/ca-certificates.crt"
	dockerfile, err := os.ReadFile(filepath.Join(testkit.Root(), "Dockerfile"))
	testkit.Must(t, err)
	_, image, _ := strings.Cut(string(dockerfile), "\nFROM scratch\n")
	if !strings.Contains(image, "COPY --from=build "+bundle+" "+bundle+"\n") {
		t.Errorf("the image lacks %s, so TLS trusts no public server", bundle)
	}
}
