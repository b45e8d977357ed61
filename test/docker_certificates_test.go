package test

import (
	"strings"
	"testing"
)

// Go looks here first, and the build's image keeps its authorities here too.
func TestImageHasCertificateAuthorities(t *testing.T) {
	t.Parallel()
	const bundle = "/etc/ssl/certs/ca-certificates.crt"
	_, image, _ := strings.Cut(readProjectFile(t, "Dockerfile"), "\nFROM scratch\n")
	if !strings.Contains(image, "COPY --from=build "+bundle+" "+bundle+"\n") {
		t.Errorf("the image lacks %s, so TLS trusts no public server", bundle)
	}
}
