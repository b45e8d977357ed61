package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestHeadersArriveAsGivenOrAreRefused(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.Host+" "+r.Header.Get("Authorization"), http.StatusTeapot)
	}))
	defer endpoint.Close()
	t.Setenv("HOOK_TOKEN", "pa$s")
	p, err := newPoster(endpoint.URL, []string{"Authorization: Bearer $HOOK_TOKEN", "Host: hooks.test"})
	testkit.Must(t, err)
	testkit.Equal(t, fmt.Sprint(p.send(t.Context(), "q", fields{})), "status 418: hooks.test Bearer pa$s")

	if _, err := newPoster(endpoint.URL, []string{"Authorization: Bearer $HOOK_TOKEN_MISSPELT"}); err == nil {
		t.Error("a variable that is not set was taken as empty")
	}
}
