package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A poster sends each job to an HTTP endpoint.
type poster struct {
	address string
	header  http.Header
}

// newPoster takes headers as curl does. Its errors quote nothing, since an address or a header may hold a secret.
func newPoster(address string, headers []string) (*poster, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return nil, usageErrorf("--url must start with http:// or https://, and a host")
	}
	p := &poster{address, http.Header{}}
	for _, line := range headers {
		name, value, hasColon := strings.Cut(line, ":")
		value, hasAll := expandEnv(value)
		if !hasAll { // The endpoint would refuse every job, until all were dead.
			return nil, usageErrorf("a $NAME in a --header is not set in the environment; " +
				"put a value that has a $ of its own in a variable")
		}
		if !hasColon || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, usageErrorf("--header takes a name, a colon and a value on one line")
		}
		p.header.Add(name, value)
	}
	return p, nil
}

func expandEnv(text string) (expanded string, hasAll bool) {
	hasAll = true
	expanded = os.Expand(text, func(name string) string {
		value, isSet := os.LookupEnv(name)
		hasAll = hasAll && isSet
		return value
	})
	return strings.TrimSpace(expanded), hasAll
}

// postClient follows no redirect, which would turn the POST into a GET, and its 200 into a job that seems done.
var postClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// post returns nil if the endpoint has answered with a success. It hangs up if the attempt must end.
func (w *worker) post(stopping context.Context, job fields, lost <-chan loss) error {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	answered := make(chan error, 1)
	go func() { answered <- w.poster.send(ctx, w.queue, job) }()
	timeout, timedOut := w.timeoutOf(job)
	select {
	case err := <-answered:
		return err
	case <-timeout:
		return timedOut
	case <-stopping.Done():
		return errStopped
	case loss := <-lost:
		return loss.reason()
	}
}

func (p *poster) send(ctx context.Context, queue string, job fields) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.address, strings.NewReader(job["payload"]))
	if err != nil {
		return err
	}
	request.Header = p.header.Clone()
	request.GetBody = nil // Without it, the library does not send the request again by itself.
	// The library ignores a Host among the headers.
	request.Host = cmp.Or(p.header.Get("Host"), request.Host)
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	for name, value := range map[string]string{
		"Idempotency-Key": job["id"], "Nextid-Job-Id": job["id"],
		"Nextid-Job-Token": job["token"], "Nextid-Job-Attempt": job["attempt"],
		"Nextid-Job-Queue": url.PathEscape(queue), "Nextid-Job-Tick-Ms": job["tick_ms"],
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := postClient.Do(request)
	if failure, hasAddress := errors.AsType[*url.Error](err); hasAddress {
		return failure.Err // The address may hold a secret, and the reason is stored.
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The status is the answer, even if the body is cut off.
	said, _ := io.ReadAll(io.LimitReader(response.Body, tailSize))
	if response.StatusCode/100 == 2 {
		return nil
	}
	return withWords(fmt.Errorf("status %d", response.StatusCode), said)
}
