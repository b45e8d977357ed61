package api

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/httpwire"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

const (
	leafSegmentPath = "/api/segment/get/"
	// leafDecodeError is what Leaf says of text that is not a number.
	leafDecodeError = "snowflake Id反解析发生异常!"
)

func leafRoutes() []*route {
	return []*route{
		{path: leafSegmentPath + "{key}", methods: getOrPost, serve: leafSegment, fail: failAsLeaf},
		{path: "/api/snowflake/get/{key}", methods: getOrPost, serve: leafSnowflake, fail: failAsLeaf},
		{path: "/decodeSnowflakeId", methods: getOrPost, serve: leafDecode, fail: failAsLeaf},
	}
}

func leafSegment(x *httpwire.Exchange) (contentType string, err error) {
	path, _ := x.Target()
	key, err := url.PathUnescape(string(bytes.TrimSuffix(path[len(leafSegmentPath):], []byte("/"))))
	if err != nil {
		return "", httpwire.WithStatus(http.StatusBadRequest, err)
	}
	login, err := loginOf(x)
	if err != nil {
		return "", err
	}
	taken, err := take(x, login, key, "1")
	x.Content = strconv.AppendInt(x.Content, taken.Last, 10)
	return textType, err
}

func leafSnowflake(x *httpwire.Exchange) (contentType string, err error) {
	login, err := loginOf(x)
	if err != nil {
		return "", err
	}
	id, err := ask[string](x, login, "NEXTID")
	x.Content = append(x.Content, id...)
	return textType, err
}

func leafDecode(x *httpwire.Exchange) (contentType string, err error) {
	form := formOf(x)
	if !form.Has("snowflakeId") {
		return "", httpwire.WithStatus(http.StatusBadRequest, command.Errorf("the parameter snowflakeId is missing"))
	}
	login, err := loginOf(x)
	if err != nil {
		return "", err
	}
	id, err := strconv.ParseInt(string(form.Peek("snowflakeId")), 10, 64)
	if err != nil || id < 0 {
		x.Content = fmt.Appendf(x.Content, `{"errorMsg":"%s"}`, leafDecodeError)
		return jsonType, x.LogIn(login)
	}
	parts, err := ask[struct {
		UnixMs    int64 `json:"unix_ms"`
		Node, Seq int64
	}](x, login, "DECODEID", strconv.FormatInt(id, 10))
	x.Content = fmt.Appendf(x.Content, `{"workerId":"%d","sequenceId":"%d","timestamp":"%d(%s)"}`,
		parts.Node, parts.Seq, parts.UnixMs, time.UnixMilli(parts.UnixMs).Format("2006-01-02 15:04:05.000"))
	return jsonType, err
}

// failAsLeaf gives 500 with Spring's fields for every failure of a command. Leaf has no logins, so a failed one is
// answered as under /v1.
func failAsLeaf(x *httpwire.Exchange, err error) (contentType string) {
	if httpwire.StatusOf(err) != 0 || isForbidden(err) {
		return failInJSON(x, err)
	}
	path, _ := x.Target()
	x.Status = http.StatusInternalServerError
	x.Content = fmt.Appendf(x.Content, `{"timestamp":%d,"status":%d,"error":"%s","message":%s,"path":%s}`,
		x.Now().UnixMilli(), x.Status, http.StatusText(x.Status),
		messageOf(err), respjson.AppendMessage(nil, string(path)))
	return jsonType
}
