package runner

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"touba/air"
	"touba/gate/admit"
	"touba/internal/access"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/strictjson"
	"touba/runner/internal/inbox"
	"touba/runner/internal/webhook"
	"touba/supplychain"
)

const (
	healthPath    = "/health"
	approvalsPath = "/approvals"
)

// A response is a status and a JSON body.
type response struct {
	status int
	body   map[string]any
}

func refusal(status int, problem *diag.Diagnostic) response {
	return response{status, access.ErrorBody(problem)}
}

// unavailable tells a caller who may be anyone no more than to try again.
func unavailable(cause string) response {
	return refusal(http.StatusServiceUnavailable, diag.Errorf(errcode.ServeUnavailable, "%s", cause).Hintf("nothing was accepted: send it again later"))
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := s.route(r)
	access.Reply(w, answer.status, answer.body)
}

func (s *server) route(r *http.Request) response {
	setup, path := s.current(), r.URL.Path
	switch {
	case setup.refusal != nil:
		return unavailable("the project is not admitted; the server's log says why")
	case admit.KillSwitchOn(s.layout):
		return unavailable("the project's kill switch is on")
	case s.store.Check() != nil:
		return unavailable("the store cannot be used; the server's log says why")
	case r.Method == http.MethodGet && path == healthPath:
		return s.health()
	case isOwnRoute(r.Method, path):
		return s.approvals(setup, r)
	}
	if i := slices.IndexFunc(setup.triggers, func(t *trigger) bool { return t.Method == r.Method && t.Path == path }); i >= 0 {
		return s.receive(setup, setup.triggers[i], r)
	}
	if slices.ContainsFunc(setup.Program.Triggers, func(t *air.Trigger) bool { return t.Method == r.Method && t.Path == path }) {
		return refusal(http.StatusForbidden, diag.Errorf(errcode.TriggerDisabled, "this trigger is off").Hintf(`the manifest's "triggers" enables it`))
	}
	return refusal(http.StatusNotFound, diag.Errorf(errcode.TriggerUnknown, "no trigger has this method and path").Hintf("the server's log lists its routes"))
}

func (s *server) health() response {
	queued, err := s.inbox.Waiting()
	if err != nil {
		return unavailable("the queue cannot be read")
	}
	return response{http.StatusOK, map[string]any{"status": "ok", "running": len(s.slots), "queued": queued}}
}

func readBody(r *http.Request, limit int64, code diag.Code) ([]byte, *response) {
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	var refused response
	switch {
	case int64(len(body)) > limit:
		refused = refusal(http.StatusRequestEntityTooLarge, diag.Errorf(code, "the body is larger than %d bytes", limit).Hintf("send less"))
	case err != nil:
		refused = refusal(http.StatusBadRequest, diag.Errorf(code, "the body was cut off").Hintf("send it again"))
	default:
		return body, nil
	}
	return nil, &refused
}

// receive answers 202 only when the event is on the disk. Nothing is written for a request that is not signed.
func (s *server) receive(setup *setup, t *trigger, r *http.Request) response {
	body, refused := readBody(r, t.settings.Payload.MaxBytes, errcode.TriggerPayloadInvalid)
	if refused != nil {
		return *refused
	}
	key, err := setup.Secrets.Resolve(t.settings.Source.Secret)
	if err != nil {
		s.report(setup.admission, err)
		return unavailable("the webhook's key cannot be used; the server's log says why")
	}
	id, err := webhook.Verify(r, body, []byte(key.Reveal()), time.Now())
	if err != nil {
		return refusal(http.StatusUnauthorized, diag.Errorf(errcode.TriggerSignatureInvalid, "%v", err).
			Hintf("sign the lines touba-webhook-v1, the timestamp, the event's identifier, the method and the path, then the body, with HMAC-SHA256"))
	}

	e := inbox.Event{ID: id, Digest: supplychain.Digest(body)}
	status, problem := http.StatusBadRequest, (*diag.Diagnostic)(nil)
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch types := t.settings.Payload.ContentTypes; {
	case setup.Secrets.Find(id) != "":
		id, problem = setup.Secrets.Mask(id), diag.Errorf(errcode.SecretValueInTriggerArgument, "the event's identifier holds the value of a secret").Hintf("choose another")
	case len(body) > 0 && !slices.ContainsFunc(types, func(known string) bool { return strings.EqualFold(known, media) }):
		status, problem = http.StatusUnsupportedMediaType, diag.Errorf(errcode.TriggerPayloadInvalid, "the Content-Type is not one of %q", types).Hintf("send JSON as that type")
	default:
		var payload any
		if payload, problem = parseBody(body, errcode.TriggerPayloadInvalid); problem == nil {
			e.Arguments, problem = t.arguments(setup.admission, payload)
		}
	}
	if problem != nil {
		s.traceRefusal(t, id, problem)
		return refusal(status, problem)
	}
	return s.answerEvent(setup, t, &e, s.accept(t, &e, mostQueued))
}

// parseBody gives the place of a defect, and none of the text.
func parseBody(body []byte, code diag.Code) (any, *diag.Diagnostic) {
	if len(body) == 0 {
		return nil, nil
	}
	doc, err := strictjson.ParseValue("", body, code)
	if err != nil {
		at := diag.From(err, code)
		return nil, diag.Errorf(code, "the body is not JSON, or repeats a key, at line %d, column %d", at.Line, at.Column).Hintf("send one JSON value, in UTF-8")
	}
	return doc.Root, nil
}

func (s *server) answerEvent(setup *setup, t *trigger, e *inbox.Event, err error) response {
	accepted := response{http.StatusAccepted, map[string]any{"status": "accepted", "event_id": e.ID, "run_id": e.Run}}
	problem, overQuota := errors.AsType[*diag.Diagnostic](err)
	switch {
	case err == nil:
		return accepted
	case overQuota:
		return refusal(http.StatusTooManyRequests, problem)
	case errors.Is(err, inbox.ErrRepeat):
		if run, err := s.store.Run(e.Run); err != nil || slices.Contains(unended, run.State) {
			return accepted
		}
		repeat := refusal(http.StatusConflict, diag.Errorf(errcode.TriggerReplayRejected, "this event has already had its run").Hintf("give a new event a new identifier"))
		repeat.body["run_id"] = e.Run
		return repeat
	case errors.Is(err, inbox.ErrConflict):
		problem = diag.Errorf(errcode.TriggerEventPayloadConflict, "an event with this identifier had another body").Hintf("give a new event a new identifier")
		s.traceRefusal(t, e.ID, problem)
		return refusal(http.StatusConflict, problem)
	case errors.Is(err, inbox.ErrFull):
		return unavailable("too many events wait")
	}
	s.report(setup.admission, inboxUnavailable(err))
	return unavailable("the event cannot be stored")
}
