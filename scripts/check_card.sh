#!/usr/bin/env bash
# Runs verify, perplexity and a bench card on this machine's GPU, and keeps what they print in a folder.
# The flags name a model, and may name a device. One failure does not stop the others.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

(($# > 2)) || fail "usage: scripts/check_card.sh PROGRAM FOLDER FLAGS..."
program=$1 results=$2
shift 2
mkdir -p "$results"
cat "$root"/docs/*.md >"$results/text.txt"

failed=()
record() { "$program" "$@" 2>&1 | tee "$results/$1.txt" || failed+=("$1"); }
record verify "$@"
record perplexity -f "$results/text.txt" --chunks 8 "$@"
record bench-card -o "$results/card.json" "$@"
((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
