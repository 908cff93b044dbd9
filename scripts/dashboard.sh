#!/usr/bin/env bash
# Checks the dashboard's scripts with tsc and eslint, tests the page in headless Chromium, and
# checks the metrics with promtool. Screenshots go to target/dashboard.
#
#   scripts/dashboard.sh [ARGUMENTS OF node --test]
#
# PQNTOR names the binary to test; without it a release build is made.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/needs.sh
source scripts/needs.sh
tools=$PWD/target/dashboard
mkdir -p "$tools"
export PATH=$PWD/tests/dashboard/node_modules/.bin:$tools/usr/bin:$PATH:/usr/sbin

has chromium || apt_install chromium fonts-inter
has promtool || apt_unpack "$tools" prometheus
has npm || apt_install npm
if [[ tests/dashboard/package-lock.json -nt tests/dashboard/node_modules/.package-lock.json ]]; then
    npm ci --prefix tests/dashboard --ignore-scripts --no-audit --no-fund
fi
# Playwright needs Node 20, and Debian 12 has 18. Its package for Python comes with a newer one.
if (($(node --print 'parseInt(process.versions.node)') < 20)); then
    python_tools "$tools/python" 'playwright==1.*'
    PATH=$(echo "$tools"/python/lib/python3*/site-packages/playwright/driver):$PATH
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
