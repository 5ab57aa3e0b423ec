package guard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"touba/guard"
	"touba/guard/internal/hook"
	"touba/secrets"
)

const ping = `{"protocol":1,"adapter":"generic","event":"ping"}`

func TestMalformedMessagesChangeNothing(t *testing.T) {
	r := start(t, load(t, policy), guard.Options{AcceptNarrowing: true})
	good := `{"protocol":1,"adapter":"generic","event":"tool_call","root_id":"a",` + read + `}`
	with := func(old, next string) string { return strings.Replace(good, old, next, 1) }
	result := func(outcome string) string { return with(`"tool_call"`, `"tool_result","outcome":`+outcome) }
	for _, c := range []struct {
		status      int
		cause, body string
	}{
		{400, "not one JSON value", ""},
		{400, "not one JSON value", good[:40]},
		{400, "not one JSON value", good + good},
		{400, "not one JSON value", with(`"a"`, "\"\xff\"")},
		{400, "not one JSON value", strings.Repeat("[", 100_000)},
		{413, "16 MiB", with(`"a"`, `"a","pad":"`+strings.Repeat("x", 16<<20)+`"`)},
		{409, "not a JSON object", "[" + good + "]"},
		{409, "protocol", "null"},
		{409, "protocol", with(`:1`, `:2`)},
		{409, "protocol", with(`:1`, `:"1"`)},
		{409, "not served", with("generic", "kagent")},
		{409, "not known", with("tool_call", "spawn_resume")},
		{409, "duplicate", with(`"a"`, `"a","tool":"mcp/mail/send"`)},
		{409, "duplicate", with(`{}`, `{"a":{"b":1,"b":2}}`)},
		{409, "only in case", with(`"a"`, `"a","Tool":"mcp/mail/send"`)},
		{409, "only in case", with(`"a"`, `"a","argumentſ":{}`)},
		{409, "different case", with(`{}`, `{"name":1,"Name":2}`)},
		{409, "not an object", with(`{}`, `"{}"`)},
		{409, "256 KiB", with(`{}`, `{"a":"`+strings.Repeat("x", 256<<10)+`"}`)},
		{409, "needs", with(`"root_id":"a",`, "")},
		{409, "needs", with(`{}`, "null")},
		{409, "is empty", with(`"a"`, `"a","child_id":""`)},
		{409, "wrong type", with(`"a"`, `7`)},
		{409, "512 bytes", with(`"a"`, `"`+strings.Repeat("x", 600)+`"`)},
		{409, "printable", with(`"a"`, `"a\u001b"`)},
		{409, "longer than any path", with(`"a"`, `"a","cwd":"/`+strings.Repeat("x", 5000)+`"`)},
		{409, "not both", with(`"tool_call"`, `"child_start","spawn_binding":"b","prompt_id":"p"`)},
		{409, "no use for", with(`"a"`, `"a","text":"hi"`)},
		{409, "only a call of", with(`"a"`, `"a","ruling":"approve"`)},
		{409, "mcp/SERVER/TOOL", with("mcp/hr/read", "read")},
		{409, "not an object", result(`"success"`)},
		{409, "status", result(`{"status":"fine"}`)},
		{409, "needs", result(`{"status":"success"}`)},
		{409, "needs", result(`{"status":"failure","message":7}`)},
		{409, "no use for", result(`{"status":"indeterminate","body":"x"}`)},
		{409, "only in case", result(`{"status":"success","body":"x","Body":"y"}`)},
	} {
		if got := r.request("POST", "/hook", c.body); got.Status != c.status || !strings.Contains(got.Raw, c.cause) || !strings.Contains(got.Raw, `"error":`) {
			t.Errorf("%.200s\ngot %d %s, want %d and %q", c.body, got.Status, got.Raw, c.status, c.cause)
		}
	}
	if runs := must(r.store().Runs(-1)); runs != nil {
		t.Errorf("the store has %v", runs)
	}
	contains(t, r.request("POST", "/hook", "\ufeff"+good+"\r\n").Raw, "allow_call")
}

func TestTheRemedyToolTakesOnePlainMessage(t *testing.T) {
	s := start(t, load(t, policy), guard.Options{}).session("a")
	arguments := remedyArguments(s.offer(read, "accept"), "")
	s.send("pass_control", "tool_call", call("appa/execute_remedy_plan", arguments))
	message := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"execute_remedy_plan","arguments":` + arguments + `}}`
	for _, body := range []string{"[" + message + "]", strings.Replace(message, `"name"`, `"name":"other","Name"`, 1), strings.Replace(message, `"id"`, `"method":"ping","id"`, 1)} {
		if got := s.request("POST", "/mcp", body); got.Status != 400 {
			t.Errorf("%s got %d %s", body, got.Status, got.Raw)
		}
	}
	contains(t, s.forward(arguments), "Authorized")
}

func TestWhoMayConnect(t *testing.T) {
	r := start(t, load(t, policy), guard.Options{})
	const token, far, near = "open-sesame", "192.0.2.1:999", "127.0.0.1:999"
	bearer := "Authorization: Bearer " + token
	for _, c := range []struct {
		token, from, host, route, header string
		want                             int
	}{
		{"", near, "127.0.0.1:8787", "POST /hook", "", 200},
		{"", "[::1]:999", "[::1]", "POST /hook", "", 200},
		{"", near, "LOCALHOST:8787", "GET /status", "Sec-Fetch-Site: none", 200},
		{"", near, "localhost", "GET /policy-key", "", 200},
		{"", near, "localhost", "GET /binary-fingerprint", "", 200},
		{"", near, "localhost", "GET /hook", "", 405},
		{"", near, "localhost", "GET /reload", "", 405},
		{"", near, "localhost", "POST /other", "", 404},
		{"", near, "localhost", "POST /hook", "Origin: https://example.com", 403},
		{"", near, "localhost", "POST /mcp", "Origin: null", 403},
		{"", near, "localhost", "POST /reload", "Origin: http://localhost:3000", 403},
		{"", near, "localhost", "GET /health", "Sec-Fetch-Site: cross-site", 403},
		{"", near, "rebound.example.com:8787", "POST /hook", "", 403},
		{"", near, "127.0.0.1.example.com", "GET /health", "", 403},
		{"", near, "localhost", "POST /hook", "X-Forwarded-For: 192.0.2.1", 403},
		{"", far, "localhost", "POST /hook", "", 403},
		{token, far, "guard.example.com", "POST /hook", bearer, 200},
		{token, far, "guard.example.com", "GET /health", bearer, 200},
		{token, far, "localhost", "GET /health", "", 401},
		{token, far, "localhost", "POST /reload", bearer, 403},
		{token, far, "localhost", "GET /status", bearer, 403},
		{token, near, "localhost", "GET /health", "", 200},
		{token, near, "localhost", "GET /status", "", 401},
		{token, near, "localhost", "POST /mcp", "", 401},
		{token, near, "localhost", "POST /hook", bearer + "x", 401},
		{token, near, "localhost", "POST /hook", "Authorization: Bearer ", 401},
		{token, near, "localhost", "POST /hook", "Authorization: Basic " + token, 401},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		request := httptest.NewRequest(method, path, strings.NewReader(ping))
		request.RemoteAddr, request.Host = c.from, c.host
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		w := httptest.NewRecorder()
		hook.Handler(r.Guard, hook.Options{Token: secrets.NewValue(c.token)}).ServeHTTP(w, request)
		if w.Code != c.want {
			t.Errorf("%+v got %d %s", c, w.Code, w.Body)
		}
	}
}

// Whatever is posted, the reply is a decision or an error, and a restricted session stays restricted.
func FuzzHook(f *testing.F) {
	r := start(f, load(f, policy), guard.Options{AcceptNarrowing: true})
	r.session("a").run(read)
	for _, rest := range []string{`"tool_call",` + leak, `"tool_result",` + read + "," + failure, `"child_start","child_id":"c"`, `"child_end","child_id":"c","value":"x"`,
		`"prompt","text":""`, `"tool_call",` + call("appa/execute_remedy_plan", remedyArguments("x", `,"label":{}`))} {
		f.Add(fmt.Sprintf(`{"protocol":1,"adapter":"generic","root_id":"a","event":%s}`, rest))
	}
	handler := hook.Handler(r.Guard, hook.Options{})
	f.Fuzz(func(t *testing.T, body string) {
		request := httptest.NewRequest(http.MethodPost, "http://localhost/hook", strings.NewReader(body))
		request.RemoteAddr = "127.0.0.1:999"
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, request)
		if decided := strings.HasPrefix(w.Body.String(), `{"protocol":1,"decision":`); !decided && (w.Code != 400 && w.Code != 409 || !strings.Contains(w.Body.String(), `"error":`)) {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
		if must(r.Trajectory("generic:a").Label(t.Context())).IsZero() {
			t.Error("the label is gone")
		}
	})
}
