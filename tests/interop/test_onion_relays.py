"""Stock onion services and their stock visitors, in a network that has only our relays."""

import base64
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from onions import Hosting, hosting
from stock_log import warnings_about_us
from testnet import Node, curl, exchange, run, up

# An X25519 key pair.
CLIENT_SECRET = bytes(range(8, 40))
CLIENT_PUBLIC = bytes.fromhex("6ab71182224ee3a8eef1a590dc471ade6dab86fdeef038907cba1a727d42704f")
LIMIT = (
    "HiddenServiceEnableIntroDoSDefense 1",
    "HiddenServiceEnableIntroDoSRatePerSec 1",
    "HiddenServiceEnableIntroDoSBurstPerSec 1",
)
SINGLE = ("HiddenServiceSingleHopMode 1", "HiddenServiceNonAnonymousMode 1")


@dataclass
class Scene:
    root: Path
    relays: list
    client: Node
    stock_nodes: list
    onions: dict

    def counts(self, metric):
        """By the value of its one label, the metric's sum over all relays."""
        totals = Counter()
        for relay in self.relays:
            page = run("curl", "-q", "-sSf", "--noproxy", "*", f"http://{relay['metrics']}/metrics")
            for label, count in re.findall(rf'^{metric}{{\w+="(\w+)"}} (\d+)', page, re.M):
                totals[label] += int(count)
        return totals


def base32(key):
    return base64.b32encode(key).decode().rstrip("=")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    root = tmp_path_factory.mktemp("onions")
    host, single = (Node(root, name, "service", stock=True) for name in ("host", "single"))
    client = Node(root, "client", "client", stock=True)
    with ExitStack() as stack:
        ready = stack.enter_context(up("--relays", "6"))
        services = {
            name: Hosting(root / f"{name}-keys", ready["origin"])
            for name in ("open", "private", "limited", "single")
        }
        services["private"].authorize(base32(CLIENT_PUBLIC))
        services["limited"].lines += LIMIT
        joining, (*hidden, exposed) = ready["tor_lines"], services.values()
        waits = [
            stack.enter_context(hosting(host, joining, hidden)),
            stack.enter_context(hosting(single, [*joining, *SINGLE], [exposed])),
        ]
        stack.enter_context(client.running(joining)).await_bootstrap()
        for wait in waits:
            wait()
        relays = [node for node in ready["nodes"] if node["or"]]
        onions = {name: service.address() for name, service in services.items()}
        yield Scene(root, relays, client, [host, single, client], onions)


@pytest.mark.parametrize("name", ["open", "single"])
def test_a_stock_client_reaches_a_stock_service(scene, name):
    before = scene.counts("pqntor_onion_requests_total")
    exchange(scene.client.socks, f"http://{scene.onions[name]}", 3_000_000, scene.root / "payload")
    served = scene.counts("pqntor_onion_requests_total") - before
    assert served.keys() >= {"fetch", "establish_rendezvous", "introduce", "rendezvous"}
    assert warnings_about_us(scene.stock_nodes) == []


def test_a_private_service_opens_to_the_client_with_its_key(scene):
    onion = scene.onions["private"]
    with pytest.raises(RuntimeError, match="curl exited 97"):
        curl(scene.client.socks, f"http://{onion}/")
    with scene.client.controller() as controller:
        key = base64.b64encode(CLIENT_SECRET).decode()
        added = controller.msg(f"ONION_CLIENT_AUTH_ADD {onion.split('.')[0]} x25519:{key}")
    assert added.content()[0][0] == "252", "tor has opened the descriptor that it held"
    assert curl(scene.client.socks, f"http://{onion}/").startswith("GET /bytes/N")


def test_introduction_points_hold_back_a_crowd_only_for_the_service_that_asks(scene):
    def visits(name, count):
        """How many visitors got through, and how many introductions were held back."""

        def visit(number):
            # A user name of its own gets each request an introduction of its own.
            user = ("--proxy-user", f"{number}-of-{count}:x")
            with suppress(RuntimeError):
                return curl(scene.client.socks, *user, f"http://{scene.onions[name]}/")

        before = scene.counts("pqntor_refusals_total")
        with ThreadPoolExecutor(count) as pool:
            pages = [page for page in pool.map(visit, range(count)) if page]
        return len(pages), (scene.counts("pqntor_refusals_total") - before)["intro_rate"]

    assert visits("open", 12) == (12, 0)
    assert visits("limited", 1) == (1, 0)
    # Once every introduction point has refused it, tor gives up on all its waiting requests.
    _, held_back = visits("limited", 12)
    assert held_back > 0
