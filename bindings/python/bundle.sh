#!/usr/bin/env bash
# Builds ochre as ./ochre does, and fills a folder with what a wheel carries. OCHRE_BUILD names another build to use.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

unset PYTHONPATH PYTHONHOME # pip's are for another interpreter than the toolchain's
use_toolchain
build=${OCHRE_BUILD:-$root/build/release}
goals=(ochre ochre_capi no_suffixes)
if [[ -n ${OCHRE_BUILD:-} ]]; then ninja -C "$build" "${goals[@]}" >&2; else build_in "$build"; fi
python "$root/scripts/archives/wheel_files.py" "$build" "$toolchain" "$1"
