// Package mcpwire parses MCP messages strictly, so that touba and the other party cannot read one message in two
// ways. Otherwise a policy could check one call while the server runs another.
//
// It sits between a stream and the official SDK. The SDK alone would accept batches and repeated keys, and would
// end a session because of one bad line.
package mcpwire

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A Refusal says why some input is not a valid message.
type Refusal struct {
	Code   int64
	Reason string
	// TooLarge means that the input was over the limit, and was not parsed.
	TooLarge bool
	// id is that of the request, if it has one that can be read.
	id jsonrpc.ID
}

func (r *Refusal) Error() string { return r.Reason }

// Response returns the JSON-RPC error to send back.
func (r *Refusal) Response() []byte {
	data, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": r.id.Raw(), "error": map[string]any{"code": r.Code, "message": r.Reason}},
		json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return data
}

// TooLarge returns the refusal of a message above a limit.
func TooLarge(limit int) *Refusal {
	return &Refusal{Code: jsonrpc.CodeInvalidRequest, Reason: fmt.Sprintf("the message has more than %d bytes", limit), TooLarge: true}
}

type envelope struct {
	Version string                    `json:"jsonrpc"`
	ID      jsontext.Value            `json:"id"`
	Method  *string                   `json:"method"`
	Params  jsontext.Value            `json:"params"`
	Result  jsontext.Value            `json:"result"`
	Error   *wireError                `json:"error"`
	Other   map[string]jsontext.Value `json:",embed"`
}

type wireError struct {
	Code    int64          `json:"code"`
	Message string         `json:"message"`
	Data    jsontext.Value `json:"data"`
}

// routingParams are the parameters that choose what a request does. A key that differs from one only in case is
// refused, since some parsers ignore case.
var routingParams = []string{"name", "arguments", "uri", "cursor", "_meta"}

// Parse reads one message. It refuses a batch, invalid UTF-8, a repeated key at
// any depth, an unknown key in the envelope, and a parameter in another case.
func Parse(data []byte) (jsonrpc.Message, *Refusal) {
	var e envelope
	err := json.Unmarshal(data, &e)
	id := readID(e.ID)
	refuse := func(code int64, format string, args ...any) (jsonrpc.Message, *Refusal) {
		r := &Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
		if e.Result == nil && e.Error == nil {
			r.id = id
		}
		return nil, r
	}
	switch {
	case err != nil && !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)):
		return refuse(jsonrpc.CodeParseError, "the message is not one JSON value in UTF-8")
	case err != nil && !jsontext.Value(data).IsValid():
		return refuse(jsonrpc.CodeInvalidRequest, "the message has a key twice")
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")):
		return refuse(jsonrpc.CodeInvalidRequest, "batches are not accepted: send each message alone")
	case err != nil || e.Version != "2.0" || e.ID != nil && !id.IsValid():
		return refuse(jsonrpc.CodeInvalidRequest, "the message is not JSON-RPC 2.0, with a string or an integer as any id")
	case len(e.Other) > 0:
		return refuse(jsonrpc.CodeInvalidRequest, "the message has a key that JSON-RPC does not know")
	case e.Method == nil && id.IsValid() && e.Params == nil && (e.Result == nil) != (e.Error == nil):
		response := &jsonrpc.Response{ID: id, Result: []byte(e.Result)}
		if e.Error != nil {
			response.Error = &jsonrpc.Error{Code: e.Error.Code, Message: e.Error.Message, Data: []byte(e.Error.Data)}
		}
		return response, nil
	case e.Method == nil || e.Result != nil || e.Error != nil:
		return refuse(jsonrpc.CodeInvalidRequest, "the message is neither a request nor a response")
	}

	var params map[string]jsontext.Value
	if e.Params != nil && json.Unmarshal(e.Params, &params) != nil {
		return refuse(jsonrpc.CodeInvalidParams, `"params" is not an object`)
	}
	for key := range params {
		for _, known := range routingParams {
			if key != known && strings.EqualFold(key, known) {
				return refuse(jsonrpc.CodeInvalidParams, "the parameter %q could be read as %q", key, known)
			}
		}
	}
	return &jsonrpc.Request{ID: id, Method: *e.Method, Params: []byte(e.Params)}, nil
}

// readID accepts a string, or an integer that a float64 holds exactly. For anything else the id is not valid.
func readID(raw jsontext.Value) (id jsonrpc.ID) {
	var text string
	if n, err := strconv.ParseInt(string(raw), 10, 54); err == nil {
		id, _ = jsonrpc.MakeID(float64(n))
	} else if raw.Kind() == '"' && json.Unmarshal(raw, &text) == nil {
		id, _ = jsonrpc.MakeID(text)
	}
	return id
}
