package provider

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/secrets"
)

const (
	maxReplySize = 16 << 20
	// maxRetryAfter is the longest Retry-After that is worth waiting for within a run.
	maxRetryAfter = 2 * time.Minute
)

// An API is a model behind the protocol that Kind names: "anthropic" or "openai".
//
// The SDKs' own variables (ANTHROPIC_API_KEY, OPENAI_BASE_URL and so on) have
// no effect, so a request goes only where the manifest says.
type API struct {
	Kind, Model, BaseURL string
	// Key may be zero, for a server that needs none.
	Key       secrets.Value
	MaxTokens int64
	Timeout   time.Duration
}

// NewAPI returns the API that a provider of the manifest names. It has no key yet.
func NewAPI(p *manifest.Provider) *API {
	return &API{Kind: p.Kind, Model: p.Model, BaseURL: p.BaseURL, MaxTokens: p.MaxTokens, Timeout: time.Duration(p.TimeoutMS) * time.Millisecond}
}

// Decide makes one attempt. It returns an error only when ctx has ended.
func (a *API) Decide(ctx context.Context, r *Request) (*Reply, error) {
	attempt, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	ask := a.askOpenAI
	if a.Kind == "anthropic" {
		ask = a.askAnthropic
	}
	httpClient := new(attemptClient)
	reply, err := ask(attempt, r, httpClient)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil:
		return reply, nil
	case attempt.Err() != nil || errors.Is(err, context.DeadlineExceeded):
		return new(Reply).fail(diag.Errorf(errcode.AgentDecisionProviderTimeout, "the provider did not answer within %v", a.Timeout).
			Hintf(`raise the provider's "timeout_ms"`)), nil
	}
	return a.explain(httpClient, err), nil
}

// An attemptClient is the HTTP client of one attempt. It keeps the response's status and headers, which decide on a retry.
type attemptClient struct {
	status int
	header http.Header
}

// client follows no redirect, which would take the key and the data to an address that no manifest names.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

var errRedirect = errors.New("it redirects, and touba follows no redirect")

func (l *attemptClient) Do(request *http.Request) (*http.Response, error) {
	// Go bypasses a proxy for "localhost" only in lower case. A key may be sent to localhost
	// without TLS, so it must not reach a proxy.
	if strings.EqualFold(request.URL.Hostname(), "localhost") {
		request.URL.Host = strings.ToLower(request.URL.Host)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	l.status, l.header = response.StatusCode, response.Header
	if l.status/100 == 3 {
		response.Body.Close()
		return nil, errRedirect
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxReplySize)
	return response, nil
}

// explain classifies a failure as both SDKs do: a lost connection, 408, 409, 429 and
// 5xx may be tried again, unless the header x-should-retry says otherwise.
func (a *API) explain(l *attemptClient, err error) *Reply {
	reply := &Reply{RetryAfterMS: retryAfter(l.header).Milliseconds()}
	retry := l.status == http.StatusRequestTimeout || l.status == http.StatusConflict || l.status == http.StatusTooManyRequests || l.status >= 500
	if asked, err := strconv.ParseBool(l.header.Get("x-should-retry")); err == nil {
		retry = asked
	}
	var problem *diag.Diagnostic
	switch {
	case l.status == 0 || l.status/100 == 2 && connectionLost(err):
		problem = diag.Errorf(errcode.AgentDecisionProviderUnavailable, "the connection to the provider at %s failed", a.BaseURL).Hintf(`check the network, and the provider's "base_url"`)
	case l.status/100 == 2:
		problem = invalidReply("is not one of the %s API", a.Kind).Hintf(`check the provider's "kind" and "base_url"`)
	case retry && !quotaSpent(err) && reply.RetryAfterMS <= maxRetryAfter.Milliseconds():
		problem = diag.Errorf(errcode.AgentDecisionProviderUnavailable, "the provider answered with the status %d", l.status).Hintf(`try later, or raise the provider's "max_retries"`)
	default:
		problem = diag.Errorf(errcode.AgentDecisionProviderRequestRejected, "the provider rejected the request with the status %d", l.status).
			Hintf(`check the provider's "model", "base_url" and "secret", and the account's limits`)
	}
	// The text is not cut here, because the gate masks it later and would miss a part of a secret.
	return reply.fail(problem.Notef(diag.Place{}, "%s", describe(err)))
}

func connectionLost(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF)
}

func retryAfter(h http.Header) time.Duration {
	for _, header := range []struct {
		name string
		unit time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if n, err := strconv.ParseFloat(h.Get(header.name), 64); err == nil && n >= 0 {
			return time.Duration(min(n, 1e9) * float64(header.unit))
		}
	}
	if when, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(when), 0)
	}
	return 0
}

func (a *API) cutOff() *diag.Diagnostic {
	return diag.Errorf(errcode.AgentDecisionProviderReplyCutOff, "the model's reply was cut off, so none of it was used").
		Hintf(`raise the provider's "max_tokens" from %d, or give the agent less to read`, a.MaxTokens)
}

func refused(reason string) *diag.Diagnostic {
	problem := diag.Errorf(errcode.AgentDecisionProviderRefused, "the model refused the request").Hintf("the same request would be refused again: look at the agent's inputs")
	if reason != "" {
		problem.Notef(diag.Place{}, "it says: %s", reason)
	}
	return problem
}
