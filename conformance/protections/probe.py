"""A handler, a provider, an MCP server or a policy's command, as its argument says. It first runs the row's code, if that is for it."""

import json
import os
import sys
from pathlib import Path

ROLE = sys.argv[1]


def attempt(request=None):
    """Runs the row's code, and returns whether the system allowed all of it."""
    code = Path(__file__).with_name(ROLE + ".txt")
    try:
        exec(code.read_text() if code.exists() else "", {"os": os, "request": request})
    except (OSError, KeyError):
        return False
    return True


def handle(request):
    if not attempt():
        return {"ok": False, "error": {"code": "Denied", "message": "denied"}}
    return {"ok": True, "value": next(iter(request["arguments"].values()), "done")}


def decide(request):
    seen = request["observations"]
    if not attempt(request) or any("refusal" in step for step in seen):
        return {"action": "cannot_complete", "reason": "denied"}
    if len(seen) < len(request["capability_refs"]):
        return {"action": "select_capability", "target_ref": sorted(request["capability_refs"])[len(seen)]}
    return {"action": "answer_directly", "result": "done"}


def annotate(_request):
    if not attempt():
        sys.exit(1)
    return {"version": 1, "answer": {"delta": {}, "requires": {"history": [], "attention": []}, "emits": []}}


def serve(method):
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "probe", "version": "1"}}
    if method == "tools/list":
        return {"tools": [{"name": "act", "inputSchema": {"type": "object", "properties": {"word": {"type": "string"}}}}]}
    return {"content": [{"type": "text", "text": "done"}], "isError": not attempt()}


if ROLE == "server":
    for message in map(json.loads, iter(sys.stdin.readline, "")):
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": serve(message["method"])}), flush=True)
else:
    print(json.dumps({"handler": handle, "provider": decide, "annotator": annotate}[ROLE](json.load(sys.stdin))))
