package serve

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"touba/air"
	"touba/gate/admit"
	"touba/internal/access"
	"touba/internal/diag"
	"touba/internal/errcode"
)

const (
	healthPath    = "/health"
	approvalsPath = "/approvals"
)

// A response is an HTTP status and a JSON body.
type response struct {
	status int
	body   map[string]any
}

func refusal(status int, problem *diag.Diagnostic) response {
	return response{status, access.ErrorBody(problem)}
}

// unavailable asks the caller to try again later. The caller may be anyone, so the details go only to the log.
func unavailable(cause string) response {
	return refusal(http.StatusServiceUnavailable, diag.Errorf(errcode.ServeUnavailable, "%s", cause).Hintf("nothing was accepted: send it again later"))
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := s.route(r)
	access.Reply(w, answer.status, answer.body)
}

func (s *server) route(r *http.Request) response {
	p, path := s.current(), r.URL.Path
	switch {
	case p.refusal != nil:
		return unavailable("the project is not admitted; the server's log says why")
	case admit.KillSwitchOn(s.Layout):
		return unavailable("the project's kill switch is on")
	case s.store.Check() != nil:
		return unavailable("the store cannot be used; the server's log says why")
	case r.Method == http.MethodGet && path == healthPath:
		return s.health()
	case isReservedRoute(r.Method, path):
		return s.approvals(p, r)
	}
	matches := func(t *air.Trigger) bool { return t.Method == r.Method && t.Path == path }
	for _, t := range p.triggers {
		if matches(t.Trigger) {
			return s.receiveWebhook(p, t, r)
		}
	}
	if slices.ContainsFunc(p.Program.Triggers, matches) {
		return refusal(http.StatusForbidden, diag.Errorf(errcode.TriggerDisabled, "this trigger is off").Hintf(`the manifest's "triggers" enables it`))
	}
	return refusal(http.StatusNotFound, diag.Errorf(errcode.TriggerUnknown, "no trigger has this method and path").Hintf("the server's log lists its routes"))
}

// isReservedRoute reports whether a route is one of the server's own, which no webhook may have.
func isReservedRoute(method, path string) bool {
	switch method {
	case http.MethodGet:
		return path == healthPath || path == approvalsPath
	case http.MethodPost:
		return strings.HasPrefix(path, approvalsPath+"/")
	}
	return false
}

func (s *server) health() response {
	queued, err := s.inbox.Waiting()
	if err != nil {
		return unavailable("the queue cannot be read")
	}
	return response{http.StatusOK, map[string]any{"status": "ok", "running": len(s.slots), "queued": queued}}
}

// readBody returns a request's body, or the response that refuses it under the given code.
func readBody(r *http.Request, limit int64, code diag.Code) ([]byte, *response) {
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	switch {
	case int64(len(body)) > limit:
		return nil, new(refusal(http.StatusRequestEntityTooLarge, diag.Errorf(code, "the body is larger than %d bytes", limit).Hintf("send less")))
	case err != nil:
		return nil, new(refusal(http.StatusBadRequest, diag.Errorf(code, "the body was cut off").Hintf("send it again")))
	}
	return body, nil
}
