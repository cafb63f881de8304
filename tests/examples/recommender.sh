#!/bin/sh
# usage: recommender.sh PROGRAM. Its loss must fall, and be the same with a cache and after a break.
set -eu
program=$1
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -r "$TMPDIR"' EXIT

run() { "$program" --rows 1100000 --width 4 --optimizer adagrad --steps 20 "$@"; }
losses() { printf '%s\n' "$1" | sed -n 's/^step .*: loss \(.*\),.*/\1/p'; }
check() { test "$@" || { echo "not so: $*" && exit 1; }; }

plain=$(losses "$(run --cache 0)")
check "$(echo "$plain" | awk 'NR == 1 { first = $1 } END { print ($1 < 0.9 * first) }')" = 1

cached=$(run --cache 4000)
check "$(losses "$cached")" = "$plain"
check -n "$(echo "$cached" | grep '[1-9][0-9.]* MB written')"

run --cache 6000 --checkpoint "$TMPDIR/run" --steps 11 >/dev/null
resumed=$(run --cache 4000 --checkpoint "$TMPDIR/run" --file none)
check "$(losses "$resumed")" = "$(echo "$plain" | tail -n 5)"
check "$(ls -A "$TMPDIR")" = run

# A run that is killed leaves no file behind.
mkfifo "$TMPDIR/output"
"$program" --rows 1100000 --width 4 --cache 4000 --steps 1000000 >"$TMPDIR/output" &
grep -q '^step 1:' "$TMPDIR/output"
kill -KILL $!
wait
check -z "$(find "$TMPDIR" -name '*.rows')"
