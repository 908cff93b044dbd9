#!/usr/bin/env bash
# Builds for ARM64 with the oldest supported Rust. Then, under qemu-user, checks the handshake
# vectors on the NEON path and fetches through three ARM64 relays.
#
#   scripts/arm64.sh [BINARY]     with an ARM64 binary, builds nothing and only fetches
#
# If PQNTOR names a binary for this machine, it too fetches through those relays.
set -euo pipefail
[[ -n ${PQNTOR-} ]] && PQNTOR=$(realpath "$PQNTOR")
[[ -n ${1-} && $1 != --inside ]] && binary=$(realpath "$1")
cd "$(dirname "$0")/.."
# shellcheck source=scripts/toolchain.sh
source scripts/toolchain.sh
target=aarch64-unknown-linux-gnu
# The smallest ARMv8.0 core that boards have, so that a later instruction would show.
export QEMU_CPU=cortex-a53

fail() {
    echo "error: $*" >&2
    exit 1
}

# One build, so that the program and the tests share their dependencies.
build_and_check_vectors() {
    local built tests report
    built=$(cargo build --locked --target "$target" --message-format=json-render-diagnostics \
        --config profile.dev.package.aws-lc-sys.opt-level=0 \
        -p pqntor --bin pqntor -p pqntor-handshake --test handshake)
    tests=$(grep -oP '"executable":"\K[^"]*/deps/handshake-[^"]*' <<<"$built")
    report=$(qemu-aarch64 "$tests" vectors::) || fail "$report"
    grep -E 'result: ok\. [1-9]' <<<"$report" || fail "no vector was checked"
}

fetch_through_three_hops() {
    local arm=(qemu-aarch64 "$1") host role suite expected
    cd "$2"
    "${arm[@]}" bench handshake --suites pq512 --iterations 1 --warmup 0 --json |
        grep '"backend":"neon"' >/dev/null || fail "ML-KEM does not take the NEON path"

    ip link set lo up
    printf '[[host]]\nname = "%s"\naddress = "127.0.0.%s"\nroles = [%s]\n' \
        panel 10 '"authority", "client", "origin"' guard 11 '"guard"' middle 12 '"middle"' \
        exit 13 '"exit"' >inventory.toml
    "${arm[@]}" init inventory.toml --out . >/dev/null
    for host in panel guard middle exit; do
        "${arm[@]}" node -f "hosts/$host/relay.torrc" DataDirectory "hosts/$host" 2>>log &
    done
    "${arm[@]}" origin --listen 127.0.0.10:8080 >/dev/null &
    for role in guard middle exit; do
        echo "DataDirectory hosts/$role" >>"hosts/$role/relay.torrc"
        "${arm[@]}" doctor -f "hosts/$role/relay.torrc" --wait 120 >>log 2>&1
    done

    # The start of what the origin sends, by its definition.
    expected=$(python3 -c 'from hashlib import sha256
print(sha256(b"".join(sha256(n.to_bytes(4, "big")).digest() for n in range(8000))).hexdigest())')
    fetch() {
        local suite=$1 build=$2 client
        shift 2
        "$@" node -f hosts/panel/client.torrc DataDirectory client MiddleNodes middle \
            PQSuite "$suite" PQBuild "$build" 2>>log &
        client=$!
        until ss -Hltn 'sport = 9050' | grep -q .; do
            kill -0 "$client"
            sleep 0.1
        done
        timeout 120 "$@" get http://127.0.0.10:8080/bytes/256000 --socks 127.0.0.10:9050 -o body
        [[ $(sha256sum <body) == "$expected  -" ]] || fail "the $suite fetch came back changed"
        echo "ok    $suite, $build, from ${1##*/}"
        rm body
        kill "$client"
        wait "$client"
    }
    fetch hybrid telescoping "${arm[@]}"
    fetch pq1024 one-pass "${arm[@]}"
    if [[ -n ${PQNTOR-} ]]; then
        for suite in hybrid pq512 pq768 pq1024 ntor; do fetch "$suite" telescoping "$PQNTOR"; done
    fi
}

if [[ ${1-} == --inside ]]; then
    fetch_through_three_hops "$2" "$3"
    exit
fi
has qemu-aarch64 || apt_install qemu-user
if can_use_conda; then use_conda_toolchain; else use_debian_toolchain; fi
if [[ -z ${1-} ]]; then
    build_and_check_vectors
    binary=$CARGO_TARGET_DIR/$target/debug/pqntor
fi
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
# With only loopback, and a process namespace so that no node outlives the run.
if ! PATH=$PATH:/usr/sbin unshare --user --map-root-user --net --pid --mount-proc --kill-child \
    scripts/arm64.sh --inside "$binary" "$work"; then
    tail -n 30 "$work/log" >&2
    exit 1
fi
