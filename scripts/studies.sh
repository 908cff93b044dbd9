#!/usr/bin/env bash
# Sets up and builds the companion studies, and the router that `reproduce` measures.
#
#   scripts/studies.sh                  build target/release/pqntor-studies
#   scripts/studies.sh STUDY [OPTIONS]  build it, then run it
#   scripts/studies.sh tools            install only what its tests need; print OpenSSL's path
#
# liboqs needs a C compiler, CMake and libclang. Where one is missing, apt installs it.
set -euo pipefail
shopt -s inherit_errexit
root=$(cd "$(dirname "$0")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
# shellcheck source=scripts/needs.sh
source "$root/scripts/needs.sh"

fail() {
    echo "error: $*" >&2
    exit 1
}

has_libclang() {
    [[ -n ${LIBCLANG_PATH-} ]] ||
        compgen -G '/usr/lib/llvm*/lib*/libclang.so*' >/dev/null ||
        compgen -G '/usr/lib*/libclang.so*' >/dev/null
}

install_tools() {
    local missing=()
    has cargo || fail "cargo is missing: install Rust 1.94 or later from https://rustup.rs"
    { has cc && has make; } || missing+=(build-essential)
    has cmake || missing+=(cmake)
    has_libclang || missing+=(libclang-dev)
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# Names an OpenSSL with ML-KEM and ML-DSA: $OPENSSL, the system's, conda-forge's, or one built here.
find_openssl() {
    local prefix=$target/openssl candidate
    for candidate in "${OPENSSL:-openssl}" "$prefix/bin/openssl"; do
        if "$candidate" genpkey -algorithm ML-DSA-65 &>/dev/null; then
            command -v "$candidate"
            return
        fi
    done
    if has micromamba; then
        micromamba create --quiet --yes --prefix "$prefix" --override-channels \
            --channel conda-forge 'openssl>=3.5' >&2
    else
        build_openssl "$prefix" >&2
    fi
    echo "$prefix/bin/openssl"
}

# Debian 12 has OpenSSL 3.0, but the crate openssl-src holds the source of 3.5.
build_openssl() (
    has perl || apt_install perl
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    cd "$scratch"
    cargo init --quiet --lib --vcs none --name source
    cargo add --quiet 'openssl-src@~300.5'
    cargo vendor --quiet >/dev/null
    cd vendor/openssl-src/openssl
    perl Configure --prefix="$1" --openssldir="$1" -O0 no-docs no-legacy no-module no-shared no-tests
    make --silent --jobs "$(nproc)" build_generated
    make --silent --jobs "$(nproc)" apps/openssl
    install -D apps/openssl "$1/bin/openssl"
    # The crate lacks the usual configuration, of which `openssl req -x509` needs this much.
    printf '%s\n' '[req]' 'x509_extensions = ca' '[ca]' 'basicConstraints = critical,CA:true' \
        >"$1/openssl.cnf"
)

cargo_here() {
    cargo "$@" --locked --manifest-path "$root/Cargo.toml"
}

install_tools
if [[ ${1-} == tools ]]; then
    router_tree=$(cargo_here tree -p pqntor --prefix none)
    if grep -E '^(oqs|pqcrypto|slh-dsa)' <<<"$router_tree" >&2; then
        fail "a library of the studies has entered the router"
    fi
    find_openssl
    exit
fi

# By itself, so that the studies' dependencies don't change the router's features.
cargo_here build --release --bin pqntor
cargo_here build --release -p pqntor-studies
(($# == 0)) || exec "$target/release/pqntor-studies" "$@"
echo "built $target/release/pqntor-studies; try: scripts/studies.sh reproduce --quick" >&2
