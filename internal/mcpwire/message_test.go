package mcpwire

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// codes holds the error that each message gets, or 0.
var codes = map[string]int64{
	`{"jsonrpc":"2.0","id":1,"method":"ping"}`:                       0,
	`{"jsonrpc":"2.0","id":"a","result":{}}`:                         0,
	`{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"no"}}`:     0,
	`{"jsonrpc":"2.0","method":"n","params":{"name":"a"}}`:           0,
	`{"jsonrpc":"2.0","id":1,"method":"a","m\u0065thod":"b"}`:        jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":1,"method":"a","result":{}}`:              jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":1,"result":{},"error":{"code":1}}`:        jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":1.5,"method":"a"}`:                        jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":null,"method":"a"}`:                       jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":9007199254740993,"method":"a"}`:           jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"1.0","id":1,"method":"a"}`:                          jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":1,"method":"a","params":[]}`:              jsonrpc.CodeInvalidParams,
	`{"jsonrpc":"2.0","id":1,"method":"a","params":{"argumentſ":1}}`: jsonrpc.CodeInvalidParams,
	`{"jsonrpc":"2.0","id":1,"method":"\ud800"}`:                     jsonrpc.CodeParseError,
	"{\"jsonrpc\":\"2.0\",\"method\":\"\xff\"}":                      jsonrpc.CodeParseError,
	`{"jsonrpc":"2.0","id":1,"method":"a","Method":"b"}`:             jsonrpc.CodeInvalidRequest,
	`{"jsonrpc":"2.0","id":1,"method":"a","extra":1}`:                jsonrpc.CodeInvalidRequest,
	`null`: jsonrpc.CodeInvalidRequest,
	`[]`:   jsonrpc.CodeInvalidRequest,
}

func TestParse(t *testing.T) {
	for text, want := range codes {
		var got int64
		if _, refusal := Parse([]byte(text)); refusal != nil {
			got = refusal.Code
		}
		if got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

// Over HTTP the SDK reads the bytes again, so it must find in them what Parse did.
func FuzzParse(f *testing.F) {
	for text := range codes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, refusal := Parse(data)
		if refusal != nil {
			if !jsontext.Value(refusal.Response()).IsValid() {
				t.Fatalf("the response is %s", refusal.Response())
			}
			return
		}
		theirs, err := jsonrpc.DecodeMessage(data)
		if err != nil {
			return
		}
		a, _ := ours.(*jsonrpc.Request)
		b, _ := theirs.(*jsonrpc.Request)
		if (a == nil) != (b == nil) || a != nil && (a.ID != b.ID || a.Method != b.Method || string(a.Params) != string(b.Params)) {
			t.Fatalf("got %+v, and the SDK %+v", ours, theirs)
		}
	})
}

func TestStreamReadsOnAfterALongLine(t *testing.T) {
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	s := NewStream(strings.NewReader(strings.Repeat(" ", 200_000)+ping+"\n\r\n"+ping+"\r\n"+ping), io.Discard, 100, func() {})
	_, err := s.Read(t.Context())
	if refusal, ok := errors.AsType[*Refusal](err); !ok || !refusal.TooLarge {
		t.Fatalf("the long line gave %v", err)
	}
	for range 2 {
		if _, err := s.Read(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := s.Read(t.Context()); !errors.Is(err, io.EOF) {
		t.Fatalf("the end gave %v", err)
	}
}
