package httpwire

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// echo answers with the request's path and body.
type echo struct{}

func (echo) Answer(x *Exchange) error {
	path, _ := x.Target()
	x.Content = fmt.Appendf(x.Content, "<%s %s>", path, x.Body)
	return nil
}

func (echo) Refuse(x *Exchange, err error) { x.Status = StatusOf(err) }

func (echo) CheckBody(_ *Exchange, size int) error {
	if size > 100 {
		return WithStatus(http.StatusRequestEntityTooLarge, errors.New("too large"))
	}
	return nil
}

type recorder struct {
	command.Conn
	output  []byte
	hasQuit bool
}

func (r *recorder) Write(data []byte) { r.output = append(r.output, data...) }
func (r *recorder) Quit()             { r.hasQuit = true }
func (*recorder) Now() time.Time      { return time.Unix(1, 0) }

// converse gives a protocol its input so many bytes at a time, and returns its output.
func converse(input string, piece int) string {
	p, conn := Protocol(echo{})(), new(recorder)
	var pending []byte
	for len(input) > 0 {
		cut := min(piece, len(input))
		pending, input = append(pending, input[:cut]...), input[cut:]
		for len(pending) > 0 && !conn.hasQuit {
			size, err := p.Frame(conn, pending, input == "")
			if err == nil && size > 0 {
				err = p.Answer(conn, pending[:size])
			}
			if err != nil {
				return string(p.Refuse(conn.output, err))
			}
			pending = pending[size:]
			if size == 0 {
				break
			}
		}
	}
	return string(conn.output)
}

var gist = regexp.MustCompile(`\b\d{3} |Connection: \S+|<.*?>`)

func TestRequestsAreFramedHoweverTheyArrive(t *testing.T) {
	const get, post = "GET /a HTTP/1.1|Host: h|", "POST /b?q HTTP/1.1|Host: h|"
	const chunks, refused = post + "Transfer-Encoding: chunked||", "400 Connection: close"
	for request, want := range map[string]string{
		get + "|" + post + "Content-Length: 2||hi|" + get + "||":      "200 </a >200 </b hi>200 </a >",
		chunks + "2;x=y|ab|A|0123456789|0|T: v||" + get + "|":         "200 </b ab0123456789>200 </a >",
		"GET http://h/c?d HTTP/1.1|Host: h||":                         "200 </c >",
		"HEAD /a HTTP/1.1|Host: h||":                                  "200 ",
		"GET /a HTTP/1.0||" + get + "|":                               "200 Connection: close</a >",
		"GET /a HTTP/1.0|Connection: keep-alive||":                    "200 Connection: keep-alive</a >",
		post + "Content-Length: 101||":                                "413 Connection: close",
		chunks + strings.Repeat("1|x|", 20):                           "413 Connection: close",
		get + "X: " + strings.Repeat("x", largestHeader) + "||":       "431 Connection: close",
		post + "Content-Length: 1|Transfer-Encoding: chunked||0||GET": "200 Connection: close</b >",
		post + "Content-Length: 1|Content-Length: 2||ab":              refused,
		post + "Content-Length: 3||ab":                                refused,
		chunks + "2|abc|0||":                                          refused,
		chunks + "2|abxx0||":                                          refused,
		chunks + "-1|0||":                                             refused,
		chunks + "1;\nx|a|0||":                                        refused,
		"*1|$4|PING|":                                                 refused,
	} {
		for _, piece := range []int{1, 7, 1 << 20} {
			output := converse(strings.ReplaceAll(request, "|", "\r\n"), piece)
			if got := strings.Join(gist.FindAllString(output, -1), ""); got != want {
				t.Errorf("%.80q in pieces of %d got %q, not %q", request, piece, got, want)
			}
		}
	}
}

func TestAClientThatAsksIsToldToContinue(t *testing.T) {
	output := converse("POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx", 1)
	if !strings.HasPrefix(output, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n") {
		t.Errorf("got %q", output)
	}
}

func TestAValueCannotAddAField(t *testing.T) {
	var x Exchange
	x.Set("Location", "a\r\nB: c")
	if string(x.fields) != "Location: a  B: c\r\n" {
		t.Errorf("got %q", x.fields)
	}
}

func FuzzFraming(f *testing.F) {
	f.Add("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\nGET / HTTP/1.0\r\n\r\n")
	f.Add("PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\nx")
	f.Fuzz(func(t *testing.T, input string) {
		bytewise := strings.ReplaceAll(converse(input, 1), "HTTP/1.1 100 Continue\r\n\r\n", "")
		whole := strings.ReplaceAll(converse(input, len(input)), "HTTP/1.1 100 Continue\r\n\r\n", "")
		if whole != bytewise {
			t.Errorf("whole, it got %q, and byte by byte %q", whole, bytewise)
		}
	})
}
