"""Keys that rotate: under our authority for 400 days, and under stock ones."""

import base64
import json
import os
import re
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from testnet import Node, connect, curl, run, start_stock_network, up, wait_until

# The authority's key changes on day 61, 122 and so on, and each certificate lasts 90 days. Half a
# day after one ends, a stock client still holds it, and would ask for no other of the same key.
DAYS = (0, 15, 61, 88, 90.5, 122, 151.5, 183, 244, 305, 366, 400)
REQUESTS = 3


class Clock:
    """A wall clock for the processes that get `env`. Their timers keep the real pace."""

    def __init__(self, file):
        self.file = file
        self.set(0)
        self.env = os.environ | {
            "LD_PRELOAD": os.environ["LIBFAKETIME"],
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, day):
        draft = self.file.with_suffix(".draft")
        draft.write_text(f"+{timedelta(days=day).total_seconds():.0f}\n")
        draft.rename(self.file)


def items(keyword, documents):
    """What follows the keyword on each of its lines, with the object if there is one."""
    return re.findall(rf"^{keyword}(?: |$)(.*(?:\n-----BEGIN[^-]*-----[^-]*)?)", documents, re.M)


def fetch(address, path):
    return run("curl", "-q", "-sS", "--noproxy", "*", f"http://{address}/tor/{path}")


def onion_keys(file):
    return json.loads(file.read_text().partition("\n")[2])


def ntor_key(file):
    """A relay's current X25519 onion key, as documents have it."""
    key = bytes.fromhex(onion_keys(file)["current"]["name"])
    return base64.b64encode(key).decode().rstrip("=")


def await_consensus(control, cache, since, key_files):
    """Waits until a node has a consensus made since then, with every relay's latest keys."""

    def is_there():
        made = [onion_keys(file)["current"]["created"] for file in key_files]
        valid_after = items("valid-after", cache.read_text()) if cache.exists() else []
        documents = controller.get_info("md/all", "")
        return (
            min(made) > f"{since - timedelta(days=14):%FT%T}"
            and min(valid_after, default="") >= f"{since:%F %T}"
            and all(ntor_key(file) in documents for file in key_files)
        )

    with connect(control) as controller:
        wait_until(f"the consensus of {since:%F} in {cache}", is_there)


def published_keys(authority):
    """By kind, every key that the directory shows, or the certificate that names it."""
    descriptors = fetch(authority, "server/all")
    (signature,) = items("directory-signature", fetch(authority, "status-vote/current/consensus"))
    kinds = ("ntor-onion-key", "onion-key", "pq-onion-key", "identity-ed25519")
    identities = ("signing-key", "master-key-ed25519", "pq-identity-key")
    keys = {kind: items(kind, descriptors) for kind in kinds}
    keys["identities"] = [key for kind in identities for key in items(kind, descriptors)]
    keys["v3ident"], keys["authority signing"] = ([word] for word in signature.split()[1:3])
    return keys


def test_a_network_with_a_stock_client_passes_400_days(tmp_path):
    clock, stock_clock = Clock(tmp_path / "ours.clock"), Clock(tmp_path / "stock.clock")
    stock, seen = Node(tmp_path, "stock", "client", stock=True), defaultdict(set)
    with ExitStack() as stack:
        ready = stack.enter_context(up("--dir", tmp_path / "ours", env=clock.env))
        authority = re.search(r"127\S+", "\n".join(ready["tor_lines"]))[0]
        relays = {it["control"]: Path(it["torrc"]).parent for it in ready["nodes"] if it["or"]}
        key_files = [folder / "keys/onion" for folder in relays.values()]
        # Without a request for a day, tor would stop fetching.
        lines = [*ready["tor_lines"], "DormantTimeoutEnabled 0"]
        stack.enter_context(stock.running(lines, env=stock_clock.env)).await_bootstrap()

        for day in DAYS:
            since = datetime.now(UTC) + timedelta(days=day, minutes=-10)
            clock.set(day)
            for control, folder in relays.items():
                await_consensus(control, folder / "cached-directory", since, key_files)
            # Only now, or tor would wait a random while after each fetch that came too early.
            stock_clock.set(day)
            await_consensus(
                stock.control, stock.folder / "cached-microdesc-consensus", since, key_files
            )
            for socks in (stock.socks, ready["socks"]):
                for request in range(REQUESTS):
                    # A user name of its own gets each request an unused circuit.
                    curl(socks, "--proxy-user", f"{day}-{request}:x", ready["origin"])
            for kind, keys in published_keys(authority).items():
                seen[kind].update(keys)

    # Four relays, whose keys each change at the first jump after their 14 or 30 days.
    assert {kind: len(keys) for kind, keys in seen.items()} == {
        "identities": 4 * 3,
        "v3ident": 1,
        "authority signing": 7,
        "identity-ed25519": 4 * 8,
        "ntor-onion-key": 4 * 11,
        "onion-key": 4 * 11,
        "pq-onion-key": 4 * 11 * 3,
    }


def test_stock_authorities_pass_on_rotated_onion_keys(tmp_path):
    relay = Node(tmp_path, "relay", "middle", stock=False)
    client, file = Node(tmp_path, "client", "client", stock=False), relay.folder / "keys/onion"
    with ExitStack() as stack:
        lines, authorities = start_stock_network(stack, tmp_path, [])
        lines = [*lines, "PQTrust classical"]
        with relay.running(lines):
            relay.await_relays(len(authorities) + 1)
        first, keys = ntor_key(file), onion_keys(file)
        keys["current"]["created"] = f"{datetime.now(UTC) - timedelta(days=14):%FT%TZ}"
        file.write_text(f"pqntor-format 1\n{json.dumps(keys)}")

        # This soon, they take a second descriptor only if it differs in an item that they compare.
        stack.enter_context(relay.running(lines))
        wait_until("new onion keys", lambda: ntor_key(file) != first)
        stack.enter_context(client.running(lines))
        wait_until("the client to learn them", lambda: ntor_key(file) in client.info("md/all"))
        with client.controller() as controller:
            circuit = controller.new_circuit(["relay"], purpose="controller", await_build=True)
            reports = json.loads(controller.get_info("pq/circuits"))
        assert [it["hops"][0]["suite"] for it in reports if str(it["id"]) == circuit] == ["hybrid"]
