package api

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/httpwire"
)

const (
	largestBatch = 100_000
	// A batch above quickBatch takes too long to write on an event loop.
	quickBatch = 1024
	// highestInSegment leaves room for the client, whose threads step past a segment's end before they look.
	highestInSegment = math.MaxInt64 - 1<<48

	tinyidWrongToken = 5
	tinyidFailure    = 6
)

var errNoSegment = command.Errorf("Tinyid's client cannot count in this sequence: " +
	"its values are negative or nearly 2^63, or its STEP is 2^31 or more")

func tinyidRoutes() []*route {
	const path = "/tinyid/id/"
	segment := tinyidSegment(`"maxId":%[3]d,"loadingId":%[2]d,"currentId":%[1]d,"delta":%[4]d,"remainder":%[5]d`)
	simpleSegment := tinyidSegment("%d,%d,%d,%d,%d")
	return []*route{
		{path: path + "nextId", methods: getOrPost, serve: wrapped("[", tinyidBatch, "]"), fail: failAsTinyid},
		{path: path + "nextIdSimple", methods: getOrPost, serve: simple(tinyidBatch), fail: failSimply},
		{path: path + "nextSegmentId", methods: getOrPost, serve: wrapped("{", segment, "}"), fail: failAsTinyid},
		{path: path + "nextSegmentIdSimple", methods: getOrPost, serve: simple(simpleSegment), fail: failSimply},
	}
}

// A tinyidRequest has the parameters of any of Tinyid's routes.
type tinyidRequest struct {
	*httpwire.Exchange
	login              command.Login
	bizType, batchSize string
}

// A tinyidHandler appends the values of an answer.
type tinyidHandler func(tinyidRequest) error

func (h tinyidHandler) serve(x *httpwire.Exchange) error {
	form := formOf(x)
	login, err := loginOf(x)
	if err != nil {
		return err
	}
	if login.Password == nil {
		login.Password = form.Peek("token")
	}
	return h(tinyidRequest{x, login, string(form.Peek("bizType")), strings.TrimSpace(string(form.Peek("batchSize")))})
}

func simple(h tinyidHandler) func(*httpwire.Exchange) (string, error) {
	return func(x *httpwire.Exchange) (string, error) { return textType, h.serve(x) }
}

func wrapped(opening string, h tinyidHandler, closing string) func(*httpwire.Exchange) (string, error) {
	return func(x *httpwire.Exchange) (string, error) {
		x.Content = append(x.Content, `{"data":`+opening...)
		err := h.serve(x)
		x.Content = append(x.Content, closing+`,"code":200,"message":""}`...)
		return jsonType, err
	}
}

func tinyidBatch(r tinyidRequest) (err error) {
	count := int64(1)
	if r.batchSize != "" {
		if count, err = strconv.ParseInt(r.batchSize, 10, 32); err != nil {
			return httpwire.WithStatus(http.StatusBadRequest, command.Errorf("batchSize must be an integer"))
		}
	}
	count = min(count, largestBatch)
	if count <= 0 {
		return r.LogIn(r.login)
	}
	if count > quickBatch {
		if _, err := r.Block(); err != nil {
			return err
		}
	}
	taken, err := take(r.Exchange, r.login, r.bizType, strconv.FormatInt(count, 10))
	if err != nil {
		return err
	}
	for i := range count {
		if i > 0 {
			r.Content = append(r.Content, ',')
		}
		r.Content = strconv.AppendInt(r.Content, taken.First+i*taken.Step, 10)
	}
	return nil
}

// tinyidSegment takes a format of currentId, loadingId, maxId, delta and remainder. The client gives
// the values above currentId, up to maxId, that leave the remainder. It asks for more at loadingId.
func tinyidSegment(format string) tinyidHandler {
	return func(r tinyidRequest) error {
		taken, err := take(r.Exchange, r.login, r.bizType)
		if err != nil {
			return err
		}
		// Java's remainder of a negative number is negative, so the client would walk onto other sites' values.
		if taken.First < 0 || taken.Last > highestInSegment || taken.Step > math.MaxInt32 {
			return errNoSegment
		}
		current := taken.First - taken.Step
		loading := current + (taken.Last-current)/5
		r.Content = fmt.Appendf(r.Content, format, current, loading, taken.Last, taken.Step, taken.First%taken.Step)
		return nil
	}
}

// isOurRefusal reports whether an error is one that Tinyid leaves to its web server, or does not have.
func isOurRefusal(err error) bool {
	return httpwire.StatusOf(err) != 0 || command.CodeOf(err) == command.Denied
}

func failAsTinyid(x *httpwire.Exchange, err error) (contentType string) {
	if isOurRefusal(err) {
		return failInJSON(x, err)
	}
	code, message := tinyidFailure, messageOf(err)
	if isForbidden(err) {
		code, message = tinyidWrongToken, []byte(`"token is error"`)
	}
	x.Content = fmt.Appendf(x.Content, `{"data":null,"code":%d,"message":%s}`, code, message)
	return jsonType
}

// failSimply gives an empty body, as Tinyid does, and so puts the cause in the header.
func failSimply(x *httpwire.Exchange, err error) (contentType string) {
	if isOurRefusal(err) {
		return failInJSON(x, err)
	}
	x.Set("Nextid-Error", fmt.Sprint(command.CodeOf(err), " ", err))
	return textType
}
