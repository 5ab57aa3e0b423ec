// The handler implements every tool of the office benchmark, over each of touba's protocols.
//
//	handler tool      serves one call of a .tb tool
//	handler mcp       serves the same tools to the gateway
//	handler consult   serves the policy's sanitizers and its directory
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type object = map[string]any

var in, out = jsontext.NewDecoder(os.Stdin), jsontext.NewEncoder(os.Stdout)

// receive reads the next request. The request types have no tags for most fields, so keys match in any case.
func receive(request any) error {
	return json.UnmarshalDecode(in, request, json.MatchCaseInsensitiveNames(true))
}

func main() {
	serve := map[string]func() error{"tool": serveTool, "mcp": serveMCP, "consult": serveConsult}[strings.Join(os.Args[1:], " ")]
	if serve == nil {
		log.Fatal("usage: handler tool|mcp|consult")
	}
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serveTool() error {
	var request struct {
		Ref       string `json:"tool_ref"`
		Arguments map[string]string
	}
	if err := receive(&request); err != nil {
		return err
	}
	value, err := call(path.Base(request.Ref), request.Arguments)
	if err != nil {
		return err
	}
	return json.MarshalEncode(out, object{"ok": true, "value": value})
}

func serveMCP() error {
	tools, err := os.ReadFile("data/tools.json")
	if err != nil {
		return err
	}
	for {
		var request struct {
			ID     jsontext.Value
			Method string
			Params struct {
				Name, ProtocolVersion string
				Arguments             map[string]string
			}
		}
		if err := receive(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if request.ID == nil {
			continue
		}
		reply := object{"jsonrpc": "2.0", "id": request.ID}
		switch request.Method {
		case "initialize":
			reply["result"] = object{
				"protocolVersion": request.Params.ProtocolVersion,
				"capabilities":    object{"tools": object{}},
				"serverInfo":      object{"name": "office", "version": "1"},
			}
		case "tools/list":
			reply["result"] = object{"tools": jsontext.Value(tools)}
		case "tools/call":
			value, err := call(request.Params.Name, request.Params.Arguments)
			if err != nil {
				return err
			}
			reply["result"] = object{"content": []object{{"type": "text", "text": value}}}
		default:
			reply["error"] = object{"code": -32601, "message": "no such method"}
		}
		if err := json.MarshalEncode(out, reply); err != nil {
			return err
		}
	}
}

func serveConsult() error {
	var request struct {
		Kind, Name string
		Artifact   struct{ Body, Selector string }
	}
	if err := receive(&request); err != nil {
		return err
	}
	var answer object
	switch clean := sanitizers[request.Name]; {
	case request.Kind == "sanitizer" && clean != nil:
		answer = object{"body": clean(request.Artifact.Body)}
	case request.Kind == "audience":
		readers, err := members(request.Artifact.Selector)
		if err != nil {
			return err
		}
		answer = object{"members": readers}
	default:
		return fmt.Errorf("there is no %s named %q", request.Kind, request.Name)
	}
	return json.MarshalEncode(out, object{"version": 1, "answer": answer})
}
