#!/usr/bin/env bash
# Unpacks TheRock's newest nightly build of ROCm 7 into a new folder, and prints its version.
# ROCM_INDEX and ROCM_MAJOR choose another list of tarballs and another series.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

[[ $# == 2 && $1 =~ ^(linux|windows)$ ]] || fail "usage: scripts/fetch_rocm.sh linux|windows FOLDER"
folder=$(realpath -m -- "$2")
[[ ! -e $folder ]] || fail "$folder: exists; name a new folder"
index=${ROCM_INDEX:-https://rocm.nightlies.amd.com/tarball-multi-arch}
index=${index%/}
major=${ROCM_MAJOR:-7}

# Families differ only in the kernels of their maths libraries, which ochre does not use.
stem=therock-dist-$1-gfx1151-
listing=$(curl -fsSL --retry 3 "$index/index.html") || fail "$index: cannot be read; check the network, or set ROCM_INDEX"
name=$(grep -oE "$stem$major\.[0-9]+\.[0-9]+a[0-9]{8}\.tar\.gz" <<<"$listing" | sort --version-sort | tail -n 1) ||
  fail "$index: lists no nightly $stem$major.*; set ROCM_INDEX or ROCM_MAJOR"

say "fetching $index/$name"
mkdir -p "${folder%/*}/"
partial=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$partial"' EXIT
curl -fsSL "$index/$name" | tar -xz -C "$partial" --exclude=.kpack --exclude='*.a' ||
  fail "$index/$name: the download failed or is damaged; check the network and the disk, and try again"
mv "$partial" "$folder"
basename "${name#"$stem"}" .tar.gz
