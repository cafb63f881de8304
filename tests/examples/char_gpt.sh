#!/bin/sh
# usage: char_gpt.sh PROGRAM LINES STEPS. Trains on a text that repeats one line.
set -eu
text=$(mktemp)
trap 'rm -f "$text"' EXIT
yes 'déjà vu, once more' | head -n "$2" >"$text"
"$1" "$text" "$3"
