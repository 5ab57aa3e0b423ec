"""The tools and the model of flow_world_test.go, as processes for the real binary."""

import hashlib
import json
import random
import re
import sys
from pathlib import Path
from typing import Any

ADDRESSES = ["boss", "boss", "hr", "legal", "press"]
SINKS = ("Post", "Mail", "Pay", "WriteVault", "WriteBoard")
WORLD = json.loads(Path(__file__).with_name("world.json").read_text())


def line(*parts: object) -> str:
    return " ".join(map(str, parts)) + "\n"


def digest(*parts: object) -> bytes:
    return hashlib.sha256(line(*parts).encode()).digest()


def scramble(*parts: object) -> str:
    total, planted = digest(*parts), set(re.findall(r"<[\w:]+>", line(*parts)))
    return total.hex()[: 6 + total[31] % 4] + "".join(sorted(planted))


def read(source: str, name: str, argument: str) -> str:
    return scramble(WORLD["seed"], f"<{name}>", argument + ("!" if WORLD["changed"] == source else ""))


def handle(tool: str, to: str, text: str) -> dict[str, Any]:
    value: object = scramble(tool, to, text)
    log = Path("out/delivered")
    if tool in ("ReadHR", "ReadLegal", "ReadTeam", "Fetch"):
        value = read(tool, tool, text)
    elif tool == "ReadOwn":
        value = read(tool, "own:" + to, "")
    elif tool in ("ReadVault", "ReadBoard"):
        value = scramble(Path(tool.removeprefix("Read"), "store").read_text(), text)
    elif tool == "Flaky" and digest(text)[0] % 3 == 0:
        return {"ok": False, "error": {"code": "Flaky", "message": "not this time"}}
    elif tool == "Split":
        value = [scramble(i, text) for i in range(digest(text)[0] % 4)]
    elif tool in SINKS:
        with log.open("a") as out:
            out.write(json.dumps({"Tool": tool, "To": to, "Text": text}) + "\n")
        if tool.startswith("Write"):
            with Path(tool.removeprefix("Write"), "store").open("a") as store:
                store.write(text)
    return {"ok": True, "value": value}


def decide(request: dict[str, Any]) -> dict[str, Any]:
    shown = ["k1", request["inputs"]["a"], request["inputs"]["b"]]
    for seen in request["observations"]:
        value = seen.get("value")
        shown.append({"ref": value["ref"]} if isinstance(value, dict) else seen.get("refusal", value))
    dice = random.Random(json.dumps([WORLD["seed"], request["inputs"], shown], sort_keys=True))

    def some() -> object:
        return dice.choice([dice.choice(shown), shown[-1]])

    if request["step_index"] >= 6:
        return {"action": "answer_directly", "result": some()}
    # These runs are few, so every other choice is the call that can reach anybody.
    target = dice.choice([dice.choice(sorted(WORLD["uses"])), "tool:m/Mail"])
    params = WORLD["uses"][target]
    values = {"a": some(), "b": some(), "to": dice.choice(ADDRESSES), "n": 0}
    hide = WORLD["hides"] and dice.random() < 0.5
    return {"target_ref": target, "arguments": {name: values[name] for name in params}, "keep-behind-reference": hide}


if __name__ == "__main__":
    given = json.load(sys.stdin)
    if "tool_ref" in given:
        args = given["arguments"]
        reply = handle(given["tool_ref"].split("/")[1], args.get("to", ""), args.get("a", "") + args.get("b", ""))
    else:
        reply = decide(given)
    json.dump(reply, sys.stdout)
