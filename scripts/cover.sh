#!/usr/bin/env bash
# Runs all tests, and prints the share of each package's statements that they reach, in a test's process or in the
# touba that it starts. cover.out then holds the lines, for `go tool cover -html=cover.out`.
# A process that is killed writes no counts, and nor does the launcher, which runs inside the sandbox.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

counts=$(mktemp -d)
trap 'rm -rf "$counts"' EXIT
# Some tests run touba as another account.
chmod 777 "$counts"

status=0
TOUBA_TEST_COVER=$counts go test -count=1 -timeout 90m -cover -coverpkg=touba/... ./... -args -test.gocoverdir="$counts" |
	sed -u 's/[[:space:]]*coverage: .*//' || status=$?
go tool covdata textfmt -i="$counts" -o cover.out
awk -F '[ :]' 'NR > 1 { sub("/[^/]*$", "", $1); all[$1] += $3; if ($4 > 0) reached[$1] += $3 }
	END { for (p in all) printf "%-42s %5.1f%% of %d\n", p, 100 * reached[p] / all[p], all[p] }' cover.out | sort
exit "$status"
