#!/usr/bin/env bash
# Checks the dashboard's scripts with tsc and eslint, tests the page in headless Chromium, and
# checks the metrics with promtool. Screenshots go to target/dashboard.
#
#   scripts/dashboard.sh [ARGUMENTS OF node --test]
#
# PQNTOR names the binary to test; without it a release build is made.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/target/dashboard
mkdir -p "$tools"
export PATH=$PWD/tests/dashboard/node_modules/.bin:$tools/usr/bin:$PATH:/usr/sbin

if ! command -v chromium >/dev/null; then
    apt-get -qq install --yes --no-install-recommends chromium fonts-inter >/dev/null
fi
if ! command -v promtool >/dev/null; then
    # Unpacked, not installed: installing it starts a server.
    (cd "$tools" && apt-get -qq download prometheus && dpkg -x prometheus_*.deb . && rm ./*.deb)
fi
if [[ tests/dashboard/package-lock.json -nt tests/dashboard/node_modules/.package-lock.json ]]; then
    npm ci --prefix tests/dashboard --ignore-scripts --no-audit --no-fund
fi

tsc --project tests/dashboard
eslint --config tests/dashboard/eslint.config.js crates/tools/dashboard/web tests/dashboard

if [[ -z ${PQNTOR-} ]]; then
    cargo build --release --locked --bin pqntor
    PQNTOR=${CARGO_TARGET_DIR:-target}/release/pqntor
fi
PQNTOR=$(realpath "$PQNTOR") CHROMIUM=${CHROMIUM:-$(command -v chromium)} SCREENSHOTS=$tools
export PQNTOR CHROMIUM SCREENSHOTS

# With only loopback, the browser reaches nothing else, and the inventory's fixed ports are free.
# shellcheck disable=SC2016
unshare --user --map-root-user --net --pid --mount-proc --kill-child \
    bash -c 'ip link set lo up && node --test --test-reporter=spec "$@" tests/dashboard/dashboard.test.js; exit' - "$@"
