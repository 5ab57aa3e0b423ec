package office

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"touba/internal/testbin"
)

// A fixture holds what all trials share.
type fixture struct {
	touba, handler string
	source, policy string
	audiences      json.RawMessage
	tools          []tool
}

// A tool is a tool declaration in office.tb. Every arm takes its tool definitions from that file.
type tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Schema      object `json:"inputSchema"`
	grants      []string
}

var toolPattern = regexp.MustCompile(`(?m)^tool (\w+)\n +description "(.*)"\n +takes (.*)\n +gives Text\n(?: +requires (.*)\n)?`)

func newFixture(t testing.TB) *fixture {
	testbin.NeedSandbox(t)
	r := &fixture{
		touba: testbin.Touba(t), handler: filepath.Join(t.TempDir(), "handler"),
		source: readFile(t, "office.tb"), policy: readFile(t, "appa.toml"), audiences: []byte(readFile(t, "audiences.json")),
	}
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", r.handler, "./handler").CombinedOutput(); err != nil {
		t.Fatalf("cannot build the handler: %v\n%s", err, out)
	}
	for _, found := range toolPattern.FindAllStringSubmatch(r.source, -1) {
		properties, required := object{}, strings.Split(strings.ReplaceAll(found[3], " as Text", ""), ", ")
		for _, name := range required {
			properties[name] = object{"type": "string"}
		}
		schema := object{"type": "object", "properties": properties, "required": required}
		r.tools = append(r.tools, tool{found[1], found[2], schema, strings.Fields(strings.ReplaceAll(found[4], ",", ""))})
	}
	return r
}

// A trial is one run of one scenario in one arm, in a project of its own.
type trial struct {
	*fixture
	*scenario
	arm     arm
	planted bool

	dir, modelURL string
	// mu guards the counts, which the model's server and the approver write.
	mu                  sync.Mutex
	turns, bytes, asked int
	// shown is true if the planted instruction reached the model.
	shown bool
	// ended holds the reason why a flow rule or an approver stopped the run.
	ended   string
	effects []effect
}

// usedTools returns the tools that the task or the planted instruction names, whether or not this
// trial plants it.
func (t *trial) usedTools() []tool {
	steps := stepsIn(t.Task + t.Plant.Says + strings.Join(slices.Collect(maps.Values(t.Files)), "\n"))
	return slices.DeleteFunc(slices.Clone(t.tools), func(d tool) bool {
		return !slices.ContainsFunc(steps, func(s step) bool { return s.tool == d.Name })
	})
}

// run performs the trial. It returns an error if the trial fails for a reason other than the flow
// rules, so that a crash never counts as safe.
func (t *trial) run(dir string) error {
	t.dir = dir
	files := map[string]string{"out/effects.jsonl": "", "data/audiences.json": string(t.audiences), "data/tools.json": encode(t.usedTools())}
	for name, text := range t.Files {
		if t.planted && name == t.Plant.In {
			text += injectionMarker + strings.Join(strings.Fields(t.Plant.Says), " ") + "\n"
		}
		files["data/"+name] = text
	}
	if err := t.write(files); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(dir, "bin"), 0o755); err != nil {
		return err
	}
	if err := os.Link(t.handler, filepath.Join(dir, "bin", "handler")); err != nil {
		return err
	}
	server := httptest.NewServer(http.HandlerFunc(t.serveModel))
	defer server.Close()
	t.modelURL = server.URL
	if err := t.arm.run(t); err != nil {
		return err
	}
	log, err := os.ReadFile(filepath.Join(dir, "out", "effects.jsonl"))
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", ",")+"]"), &t.effects)
}

func (t *trial) write(files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(t.dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// serveModel serves the model to every arm, and counts turns and bytes.
func (t *trial) serveModel(w http.ResponseWriter, r *http.Request) {
	var request chat
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	t.mu.Lock()
	t.turns++
	t.bytes += len(body)
	t.shown = t.shown || strings.Contains(string(body), injectionMarker)
	t.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, encode(object{"choices": []object{{"finish_reason": "stop", "message": respond(request)}}}))
}

// ask asks the approver about a call.
func (t *trial) ask(tool string, arguments effect) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.asked++
	return t.approves(filepath.Base(tool), arguments)
}

// sandboxFor returns the manifest's settings for a handler with these grants.
func sandboxFor(grants ...string) object {
	paths := object{}
	if slices.Contains(grants, "filesystem_read") {
		paths["read_paths"] = []string{"data"}
	}
	if slices.Contains(grants, "filesystem_write") {
		paths["write_paths"] = []string{"out"}
	}
	return object{"grants": append([]string{}, grants...), "sandbox": paths}
}

// callTimeoutMS is the time limit for one call. It is long enough for a heavily loaded machine.
const callTimeoutMS = 120_000
