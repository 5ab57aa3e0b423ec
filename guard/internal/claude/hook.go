package claude

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/jsonenc"
)

const (
	linkVersion = 1
	// refusedStatus is the status that a shell gives a command which could not run.
	refusedStatus = 126
)

// A guardLink tells `touba hook` how to reach the host. It is stored in the launch's private folder.
type guardLink struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Token   string `json:"token"`
}

func unanswered(format string, args ...any) error {
	return diag.Errorf(errcode.ClaudeGuardUnanswered, format, args...).Hintf("start Claude Code with `touba guard claude`, which runs this command for it")
}

// post sends a request to the host that a link file names. Any status but 200 is an error.
func post(ctx context.Context, linkFile, route string, body io.Reader) (*http.Response, error) {
	var l guardLink
	data, err := files.Read(linkFile, 1<<16)
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	if err != nil {
		return nil, unanswered("cannot read the link to the guard: %v", files.Cause(err))
	}
	if l.Version != linkVersion {
		return nil, unanswered("the guard is of another version of touba")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.URL+route, body)
	if err != nil {
		return nil, unanswered("the link to the guard is invalid: %v", err)
	}
	request.Header.Set("Authorization", "Bearer "+l.Token)
	request.Header.Set(prefixHeader, os.Getenv(prefixVariable))
	// The zero transport uses no proxy and follows no redirect, so the token goes nowhere else.
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return nil, unanswered("the guard does not answer: %v", err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // The status is a refusal even if the body cannot be read.
	return nil, diag.Errorf(errcode.ClaudeGuardUnanswered, "the guard answers %s: %s", response.Status, bytes.TrimSpace(text))
}

// Hook passes one event to the host, and returns its whole reply.
func Hook(ctx context.Context, linkFile string, event io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout-5*time.Second)
	defer cancel()
	response, err := post(ctx, linkFile, "/event", event)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxEventBytes))
	if value := jsontext.Value(answer); err != nil || !value.IsValid() || value.Kind() != '{' {
		return nil, unanswered("the guard's reply is incomplete")
	}
	return answer, nil
}

// Shell is called for each script that the client starts, and returns its exit status. The user's own hooks and
// MCP servers run directly, as they would without the guard. Every other script is sent to the host, which runs
// it in the sandbox.
func Shell(ctx context.Context, linkFile, script string, output io.Writer) (int, error) {
	// Both signs of a hook must agree, so that a command of the Bash tool cannot pass for one.
	if os.Getenv(projectVariable) != "" && !strings.Contains(script, dirMark) {
		err := syscall.Exec("/bin/sh", []string{"sh", "-c", script}, os.Environ())
		return refusedStatus, diag.Errorf(errcode.ClaudeShellRefused, "cannot start /bin/sh: %v", err).Hintf("install it")
	}
	command, dirFile, ok := unwrap(script)
	if !ok {
		return refusedStatus, diag.Errorf(errcode.ClaudeShellRefused, "Claude Code has wrapped this command in a way that the guard does not know").Hintf("use Claude Code %s", TestedVersion)
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return refusedStatus, diag.Errorf(errcode.ClaudeShellRefused, "the working folder is gone: %v", err).Hintf("run the command again")
	}
	body := jsonenc.Must(shellRequest{os.Getenv("CLAUDE_CODE_SESSION_ID"), command, dir})
	response, err := post(ctx, linkFile, "/shell", bytes.NewReader(body))
	if err != nil {
		return refusedStatus, err
	}
	defer response.Body.Close()
	_, err = io.Copy(output, response.Body)
	status, missing := strconv.Atoi(response.Trailer.Get(statusTrailer))
	if err != nil || missing != nil {
		return refusedStatus, unanswered("the guard went away, and the command was ended")
	}
	if dir, err := url.PathUnescape(response.Trailer.Get(dirTrailer)); err == nil && dir != "" && status == 0 {
		_ = os.WriteFile(dirFile, []byte(dir+"\n"), 0o600) // If this fails, the client keeps its old working folder.
	}
	return status, nil
}
