#!/usr/bin/env bash
# Tests this tree against the last release: their nodes share a network, and what the release wrote
# or printed is still read or printed.
#
#   scripts/compat.sh [PYTEST ARGUMENTS]
#
# PQNTOR names the binary to test; without it a release build is made. PQNTOR_OLD names the last
# release's; without it that is built from git's history, unoptimised, and kept in target/compat.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/needs.sh
source scripts/needs.sh
readonly release=ee017ba26d72b87493482de3b911e39df330bd7b

# In a target folder of its own, since cargo would take the two trees' crates for each other.
build_release() (
    git cat-file -e "$release^{commit}" ||
        cannot_run "git's history lacks the last release, ${release:0:7}; fetch it, or set PQNTOR_OLD"
    tree=$PWD/target/compat/tree
    rm -rf "$tree"
    mkdir -p "$tree"
    git archive "$release" | tar --extract --directory "$tree"
    cd "$tree"
    cargo build --locked --bin pqntor --target-dir target \
        --config profile.dev.package.aws-lc-sys.opt-level=0
    mv target/debug/pqntor "$PQNTOR_OLD"
    rm -r "$tree"
)

if [[ -z ${PQNTOR_OLD-} ]]; then
    PQNTOR_OLD=$PWD/target/compat/pqntor-${release:0:7}
    [[ -x $PQNTOR_OLD ]] || build_release
fi
PQNTOR_OLD=$(realpath --canonicalize-existing "$PQNTOR_OLD")
export PQNTOR_OLD
exec scripts/interop.sh --run \
    python3 -m pytest -p no:cacheprovider -p no:logging -W ignore::DeprecationWarning tests/compat "$@"
