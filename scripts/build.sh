# shellcheck shell=bash
# Sourced by ./ochre, ./test and ./package, which set `root` to the checkout. Every message goes to stderr.

cache=$(realpath -m "${OCHRE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ochre}")
toolchain=$cache/toolchain-$(sha256sum <"${root:?}/environment.yml" | cut -c1-12)
micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
goals=() # what `build_in` builds; empty for everything

say() { echo "ochre: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

# locked FILE COMMAND...: runs the command once no other process holds the file's lock.
locked() (
  mkdir -p "${1%/*}"
  exec 9>"$1"
  # A check that finds nothing to do holds the lock for a moment, which is not worth a message.
  flock --wait 2 9 || { say "waiting for another process, which holds $1" && flock 9; }
  "${@:2}" 9>&-
)

fetch_micromamba() {
  local partial=$cache/micromamba.partial checksum
  say "no conda client is installed; fetching $micromamba_release"
  if ! curl -fsSL --retry 3 -o "$partial" "$micromamba_release" ||
    ! checksum=$(curl -fsSL --retry 3 "$micromamba_release.sha256") ||
    ! sha256sum --check --status <<<"${checksum%% *}  $partial"; then
    rm -f "$partial"
    fail "$micromamba_release: the download failed or is damaged; install micromamba, mamba or conda, and try again"
  fi
  chmod +x "$partial"
  mv "$partial" "$cache/micromamba"
}

# install_packages WHAT FOLDER LIST
install_packages() {
  local folder=$2 list=$3
  [[ ! -e $folder/complete ]] || return 0
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "the pinned toolchain is for Linux on x86-64, and this is $(uname -sm)"
  local client
  client=$(type -P micromamba || type -P mamba || type -P conda) || {
    client=$cache/micromamba
    [[ -x $client ]] || fetch_micromamba
    export MAMBA_ROOT_PREFIX=$cache/mamba
  }
  say "installing $1 into $folder (once)"
  rm -rf "$folder"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$client" env create --quiet --prefix "$folder" --file "$list" || {
    rm -rf "$folder"
    fail "$list: $client could not install it; check the network and the disk, and try again"
  }
  touch "$folder/complete"
}

# provide WHAT FOLDER LIST: installs the list of packages into the folder, unless that has been done.
provide() {
  [[ -e $2/complete ]] || locked "$cache/install.lock" install_packages "$@" >&2 </dev/null
}

# Installs the toolchain if need be, and puts it first on the path.
use_toolchain() {
  provide "the toolchain" "$toolchain" "$root/environment.yml"
  export PATH=$toolchain/bin:$PATH CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root
}

configure_and_build() {
  local build=$1
  local options=(-DCMAKE_PREFIX_PATH="$toolchain" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${@:2}")
  [[ -z ${OCHRE_TARGETS:-} ]] || options+=(-DOCHRE_TARGETS="$OCHRE_TARGETS")
  local wanted="$root ${options[*]}"
  if [[ ! -e $build/build.ninja || $(cat "$build/configured" 2>/dev/null) != "$wanted" ]]; then
    say "configuring $build"
    rm -f "$build/configured"
    cmake -S "$root" -B "$build" --preset release --fresh --log-level WARNING "${options[@]}" >/dev/null
    echo "$wanted" >"$build/configured"
  fi
  (cd "$build" && ninja "${goals[@]}") | sed -u '/Re-checking globbed directories/d; /^ninja: no work to do/d'
}

# build_in FOLDER CMAKE_OPTION...: prints nothing if it is up to date. Standard input and output are left alone.
build_in() {
  locked "$1.lock" configure_and_build "$@" >&2 </dev/null
}
