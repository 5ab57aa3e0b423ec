package guard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"touba/flow"
	"touba/guard"
	"touba/guard/internal/hook"
	"touba/manifest"
	"touba/secrets"
)

func TestAnEmbeddersMistakesAreRefused(t *testing.T) {
	p := load(t, policy)
	r := start(t, p, guard.Options{})
	refused := func(err error, want string) {
		t.Helper()
		contains(t, fmt.Sprint(err), want)
	}
	_, err := r.Trajectory("").Label(t.Context())
	refused(err, "the trajectory has no id")
	_, err = r.Trajectory("a").StartChild(t.Context(), "", "")
	refused(err, "the child has no id")
	_, err = r.Trajectory("a").Propose(t.Context(), flow.Call{Tool: "read"})
	refused(err, "mcp/SERVER/TOOL")
	_, err = r.Trajectory("a").Finish(t.Context(), guard.Result{Outcome: flow.Succeeded})
	refused(err, "not that of a call that was released")
	refused(r.Reload(guard.Policy{}), "no policy to load")
	r.Close()
	refused(r.Reload(p), "GuardClosed")
	refused(r.Check(), "GuardClosed")
}

func TestAMalformedRemedyIsRefused(t *testing.T) {
	r := start(t, load(t, policy), guard.Options{}, hook.Options{Token: secrets.NewValue("open-sesame")})
	const head = `{"protocol":1,"adapter":"generic","event":"tool_call","root_id":"a",`
	remedy := func(arguments string) string { return call("appa/execute_remedy_plan", arguments) }
	contains(t, r.request("POST", "/hook", head+remedy(`{"offer_id":"a"}`)+`,"ruling":"yes"}`).Raw, "is neither")
	contains(t, r.request("POST", "/hook", head+remedy(`{}`)+`}`).Raw, "is missing, or is not an id")
	contains(t, r.forward(`{"offer_id":"a","Offer_id":"b"}`), "GuardRemedyInvalid")
}

func TestASecretThatCannotBeEncryptedIsNotStored(t *testing.T) {
	const secret = "hidden-reader@example.com"
	file := filepath.Join(t.TempDir(), "touba.secrets.json")
	if err := os.WriteFile(file, []byte(`{"secrets_version": "touba-secrets-v1", "secrets": {"READER": {"source": "env", "name": "READER"}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("READER", secret)
	t.Setenv("TOUBA_SECRET_KEY_FILE", filepath.Join(file, "key"))
	r := start(t, load(t, policy), guard.Options{Layout: manifest.Layout{Secrets: file}})
	contains(t, r.session(secret).send("refuse", "tool_call", leak).Detail, "GuardKeyUnavailable", "!"+secret)
	r.session("a").run(leak)
}
