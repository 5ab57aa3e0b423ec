#!/usr/bin/env bash
# usage: conformance/formats/make.sh FOLDER
# Adds a sample of each stored format to a folder that holds src, handlers, touba.manifest.json and appa.toml.
set -euo pipefail

out=$(cd "$1" && pwd)
project=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$project"' EXIT
cd "$project"
cp -R "$out"/{src,handlers,touba.manifest.json,appa.toml} .

start() {
	touba "$@" --listen 127.0.0.1:0 2>log &
	server=$!
	until address=$(grep -so '127\.0\.0\.1:[0-9]*' log); do kill -0 "$server" && sleep 0.1; done
}
stop() { kill "$server" && wait "$server" && server= && rm log; }
post() { curl --noproxy '*' -fsS "http://$address$1" -H 'Content-Type: application/json' -d "${@:2}"; }

export TOUBA_SECRET_KEY_FILE=$project/secret-key.txt
echo sample-hook-key | touba secret set HOOK_KEY
echo sample-notes-key | touba secret set NOTES_KEY

touba lock create --prepared-by tool:sample
touba lock review --approve --reviewer tool:sample
touba lock keygen
touba lock sign --key .touba/lock.key

start guard serve --accept-narrowing
post /hook '{"protocol":1,"adapter":"generic","event":"tool_call","root_id":"a","tool":"mcp/hr/read","arguments":{}}'
stop

start serve
now=$(date +%s) body='{"grams":[8]}'
signature=$(printf 'touba-webhook-v1\n%s\nfirst\nPOST\n/weighed\n%s' "$now" "$body" | openssl dgst -sha256 -hmac sample-hook-key -r | cut -c 1-64)
post /weighed "$body" -H 'x-touba-event-id: first' -H "x-touba-timestamp: $now" -H "x-touba-signature: v1=$signature"
until [[ $(touba runs) = *succeeded* ]]; do sleep 0.1; done
stop

touba run --entry Nothing || test $? -eq 2
touba run --entry Greet </dev/null || test $? -eq 3
touba resume last --answer Ada
touba audit last --strict --retention-class project_audit --export run.audit.json | sed -n 's/^chain head: //p' >head.txt
touba run --entry Greet </dev/null || test $? -eq 3

mkdir -p "$out/state"
cp .touba/{traces.sqlite,triggers.sqlite,secrets.age} "$out/state"
cp touba.{air.json,lock.json,lock.pub,lock.sigstore.json,secrets.json} secret-key.txt run.audit.json head.txt "$out"

# With no lock, a bundle's sources are tied by compiling them, which every later compiler has to allow.
touba run --unlocked --entry Sort --input 'grams=[8]'
touba audit last --strict --export "$out/unlocked.audit.json"
