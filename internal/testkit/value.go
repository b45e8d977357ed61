package testkit

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Value is a reply, with its type on the wire, which real clients hide.
type Value struct {
	Kind  byte
	Text  string
	Items []Value
}

// String writes a scalar with its type byte (+OK, :1, $text, $-1, _), an array in [], a push in >[] and a map in {}.
func (v Value) String() string {
	var items []string
	for _, item := range v.Items {
		items = append(items, item.String())
	}
	switch {
	case v.Kind == '%':
		return "{" + strings.Join(items, " ") + "}"
	case v.Kind == '>':
		return ">[" + strings.Join(items, " ") + "]"
	case v.Kind == '~' || v.Kind == '*' && v.Text == "":
		return "[" + strings.Join(items, " ") + "]"
	}
	return string(v.Kind) + v.Text
}

// Field returns a map's value for a name, in either protocol.
func (v Value) Field(name string) Value {
	for i := 0; i+1 < len(v.Items); i += 2 {
		if v.Items[i].Text == name {
			return v.Items[i+1]
		}
	}
	return Value{}
}

// ReadValue reads one RESP2 or RESP3 reply.
func ReadValue(r *bufio.Reader) (Value, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return Value{}, err
	}
	line, ended := strings.CutSuffix(line, "\r\n")
	if !ended || line == "" {
		return Value{}, fmt.Errorf("malformed reply %q", line)
	}
	v := Value{Kind: line[0], Text: line[1:]}
	if !strings.ContainsRune("$=*~%>", rune(v.Kind)) || v.Text == "-1" {
		return v, nil
	}
	size, err := strconv.Atoi(v.Text)
	if err != nil {
		return Value{}, err
	}
	if v.Kind == '$' || v.Kind == '=' {
		data := make([]byte, size+len("\r\n"))
		_, err := io.ReadFull(r, data)
		return Value{Kind: v.Kind, Text: string(data[:size])}, err
	}
	v.Text = ""
	if v.Kind == '%' {
		size *= 2
	}
	v.Items = make([]Value, size)
	for i := range v.Items {
		if v.Items[i], err = ReadValue(r); err != nil {
			return Value{}, err
		}
	}
	return v, nil
}
