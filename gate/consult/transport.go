package consult

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/internal/diag"
	"touba/internal/jsonenc"
	"touba/sandbox"
)

// A Runner runs a part's command to its end, under the policy's limits on time
// and output. It fills in all of the call but Stdin and Env.
type Runner func(ctx context.Context, part appa.Service, call sandbox.Call) (*sandbox.Result, error)

// A redirect would take the token and the data to an address that the policy does not name.
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// token returns the value of a binding's variable. An empty one is no token.
func token(variable string) (string, error) {
	value := strings.TrimSpace(os.Getenv(variable))
	if variable != "" && value == "" {
		return "", fmt.Errorf("its token's variable %s is not set", variable)
	}
	return value, nil
}

func (c *Client) post(ctx context.Context, b *appa.Binding, q trajectory.Question) ([]byte, error) {
	bearer, err := token(b.TokenEnv)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.externals.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.URL, bytes.NewReader(jsonenc.Must(q)))
	if err != nil {
		return nil, failf(err, "its URL is invalid")
	}
	request.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	var body []byte
	response, err := httpClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, int64(c.externals.MaxBodyBytes)+1))
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, c.tooSlow("")
	case err != nil:
		return nil, failf(err, "the connection to it failed")
	case response.StatusCode/100 != 2:
		return nil, failf(c.lastWords(body), "it answered with the status %d", response.StatusCode)
	case len(body) > c.externals.MaxBodyBytes:
		return nil, c.tooLarge()
	}
	return openEnvelope(body)
}

func (c *Client) run(ctx context.Context, b *appa.Binding, q trajectory.Question, connections *[]sandbox.Connection) ([]byte, error) {
	value, err := token(b.TokenEnv)
	if err != nil {
		return nil, err
	}
	if c.options.Run == nil {
		return nil, errors.New("nothing here can start its command")
	}
	release, err := acquire(ctx, c.commands)
	if err != nil {
		return nil, err
	}
	defer release()
	call := sandbox.Call{Stdin: append(jsonenc.Must(q), '\n')}
	if value != "" {
		call.Env = []string{b.TokenEnv + "=" + value}
	}
	call.Connecting = func(connection sandbox.Connection) error {
		*connections = append(*connections, connection.MaskSecrets(call.Env))
		return nil
	}
	result, err := c.options.Run(ctx, b.Service, call)
	if problem, ok := errors.AsType[*diag.Diagnostic](err); ok {
		return nil, failf(problem.Hint, "it cannot start: %s (%s)", problem.Message, problem.Code)
	}
	switch {
	case err != nil:
		return nil, failf(err, "it cannot start")
	case result.Ending == sandbox.TimedOut:
		return nil, c.tooSlow(c.lastWords(result.Stderr))
	case result.Ending == sandbox.Cancelled:
		return nil, failf(context.Cause(ctx), "it was ended")
	case result.Ending != sandbox.Exited:
		return nil, c.tooLarge()
	case result.ExitCode != 0:
		return nil, failf(fmt.Sprintf("%s; it runs in the sandbox, with the grants of %q under \"externals\" in the manifest", c.lastWords(result.Stderr), b.Service.Key()),
			"it exited with the status %d", result.ExitCode)
	}
	return openEnvelope(result.Stdout)
}

func (c *Client) tooSlow(detail string) error {
	return failf(detail, "it took longer than `timeout_ms`, %d", c.externals.Timeout.Milliseconds())
}

func (c *Client) tooLarge() error {
	return fmt.Errorf("it wrote more than `max_body_bytes`, %d", c.externals.MaxBodyBytes)
}

// lastWords returns the start of the last line. It masks first, since a cut could hide a secret from the mask.
func (c *Client) lastWords(output []byte) string {
	text := strings.TrimSpace(c.maskKnown("", strings.ToValidUTF8(string(output), "\uFFFD")))
	if text == "" {
		return "it said nothing"
	}
	return fmt.Sprintf("it said: %.300s", text[strings.LastIndexByte(text, '\n')+1:])
}

// openEnvelope returns the answer of {"version":1,"answer":…}, which has nothing else.
func openEnvelope(reply []byte) ([]byte, error) {
	var envelope struct {
		Version int            `json:"version"`
		Answer  jsontext.Value `json:"answer"`
	}
	err := json.Unmarshal(reply, &envelope, json.RejectUnknownMembers(true))
	if err == nil && envelope.Version == 1 && envelope.Answer != nil {
		return envelope.Answer, nil
	}
	detail := ""
	if err != nil {
		detail = err.Error()
	}
	return nil, failf(detail, `its reply is not exactly {"version":1,"answer":…}`)
}

type object = map[string]any
