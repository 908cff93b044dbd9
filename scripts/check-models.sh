#!/usr/bin/env bash
# Runs Verifpal on models/, as written and with algorithms broken, and compares each verdict with
# the expected one. Installs Verifpal under target/ unless VERIFPAL names the program.
set -euo pipefail
cd "$(dirname "$0")/.."

verifpal=${VERIFPAL:-target/verifpal/bin/verifpal}
if [[ -z ${VERIFPAL:-} && ! -x $verifpal ]]; then
    # Only the search is optimised: that is the least time for building and checking together.
    cargo install verifpal --version 1.6.7 --locked --ignore-rust-version --debug \
        --config profile.dev.debug=false --config profile.dev.debug-assertions=false \
        --config profile.dev.package.verifpal.opt-level=1 --root target/verifpal
fi
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# The sed script that turns a model into a variant.
edit() {
    case $1 in
        intact) ;;
        no-theft) echo '/leaks dk_/d' ;;
        x25519-broken) echo 's/PUBKEY(dh_/PUBKEY[weak](dh_/' ;;
        ml-kem-broken) echo "s/PUBKEY(dk_/PUBKEY[weak](dk_/; $(edit classical)" ;;
        # Without a quantum computer, a descriptor's signature holds.
        classical) echo '/\[quantum\]/d; /\[descriptor\]/s/p, s, b/[p], [s], [b]/' ;;
        # Where only the true address is visited, the search for another is long and pointless.
        one-address) echo '/equivalence? visited/d' ;;
        both-broken) echo "s/PUBKEY(/PUBKEY[weak](/; $(edit one-address)" ;;
        no-commitment) echo "/\[commitment\]/d; $(edit one-address)" ;;
        # The client visits any address that commits to the real service's key.
        hostile) echo '/\[descriptor\]/s/: .*/: address, p, [s], b/' ;;
        hostile-no-a) echo "$(edit hostile); /\[auth\]/s/visited, \|served, //" ;;
        hostile-no-i) echo "$(edit hostile); /\[auth\]/s/sent, \|seen, //" ;;
        hostile-no-ai) echo "$(edit hostile-no-a); $(edit hostile-no-i)" ;;
    esac
}

# One letter for each query in the model's order (c secrecy, a authentication, e two values are the
# same): 0 holds, 1 attack.
failed=0
while read -r model variant expected; do
    sed "$(edit "$variant")" "models/$model.vp" >"$scratch/$model.vp"
    # With its output redirected, Verifpal doesn't look for updates.
    "$verifpal" verify "$scratch/$model.vp" --sessions 1 --result-code \
        >"$scratch/report" 2>&1 </dev/null || true
    found=$(tail -n 1 "$scratch/report")
    printf '%-14s %-14s %s\n' "$model" "$variant" "$found"
    if [[ $found != "$expected" ]]; then
        cat "$scratch/report" >&2
        echo "error: expected $expected" >&2
        failed=1
    fi
done <<'END'
unauth512     intact        c1a1c1
telescoping   no-theft      c0a0c0
telescoping   intact        c0a0c1
telescoping   x25519-broken c0a0c1
telescoping   ml-kem-broken c0a0c1
telescoping   both-broken   c1a1c1
upgrade       intact        c0a0c0
upgrade       x25519-broken c0a0c1
upgrade       ml-kem-broken c0a0c0
upgrade       both-broken   c1a1c1
one_pass      no-theft      c0a0c0
one_pass      intact        c0a0c1
one_pass      x25519-broken c0a0c1
one_pass      ml-kem-broken c0a0c1
one_pass      both-broken   c1a1c1
one_pass_path no-theft      c0c0c0
one_pass_path x25519-broken c0c0c1
one_pass_path ml-kem-broken c0c0c1
one_pass_path both-broken   c1c1c1
onion         no-theft      c0a0c0e0e0
onion         intact        c0a0c1e0e0
onion         ml-kem-broken c0a0c0e0e0
onion         both-broken   c1a1c1e1
onion         no-commitment c1a1c1e1
onion         hostile       c0a0c1e0e0
onion         hostile-no-a  c0a0c1e0e0
onion         hostile-no-i  c0a0c1e0e1
onion         hostile-no-ai c0a0c1e1e1
END
exit "$failed"
