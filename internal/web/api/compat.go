package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/httpwire"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

// This file has what Leaf's and Tinyid's routes share.

func isForbidden(err error) bool {
	status := statusOf(err)
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// messageOf is an error's code and text, as a JSON string.
func messageOf(err error) []byte {
	return respjson.AppendMessage(nil, fmt.Sprint(command.CodeOf(err), " ", err))
}

// formOf reads parameters as a servlet does: those of the query, and then those of a form.
func formOf(x *httpwire.Exchange) *fasthttp.Args {
	_, query := x.Target()
	if bytes.HasPrefix(x.Header.ContentType(), []byte("application/x-www-form-urlencoded")) {
		query = fmt.Appendf(nil, "%s&%s", query, x.Body[:min(len(x.Body), smallBody)])
	}
	form := new(fasthttp.Args)
	form.ParseBytes(query)
	return form
}

// ask runs a command, and decodes its reply.
func ask[T any](x *httpwire.Exchange, login command.Login, words ...string) (result T, err error) {
	request := make([][]byte, len(words))
	for i, word := range words {
		request[i] = []byte(word)
	}
	reply, err := x.Call(login, request)
	if err != nil {
		return result, err
	}
	if reply, err = respjson.AppendReply(nil, reply); err != nil {
		return result, err
	}
	err = json.Unmarshal(reply, &result)
	return result, err
}

// A valueRange is the values from First to Last, a Step apart.
type valueRange struct {
	First int64 `json:",string"`
	Last  int64 `json:",string"`
	Step  int64
}

// take has a sequence give so many values, or with no count a range of its own size.
func take(x *httpwire.Exchange, login command.Login, key string, count ...string) (valueRange, error) {
	return ask[valueRange](x, login, append([]string{"SEQ.TAKE", key}, count...)...)
}
