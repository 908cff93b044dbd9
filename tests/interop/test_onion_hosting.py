"""Our onion services: visited by stock tor, driven by stem, and in folders that tor uses too."""

import itertools
import json
import re
import signal
import socketserver
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import stem

from onions import CLIENT_PUBLIC, Hosting, add_client_key, hosting
from stock_log import warnings_about_us
from testnet import Node, curl, exchange, up, wait_until

SINGLE = ("HiddenServiceSingleHopMode 1", "HiddenServiceNonAnonymousMode 1")

_numbers = itertools.count()


@dataclass
class Scene:
    root: Path
    ready: dict
    visitor: Node
    host: Node

    def node(self, role="service", stock=False):
        return Node(self.root, f"{role}{next(_numbers)}", role, stock=stock)

    def lines(self, node):
        return [*self.ready["tor_lines"], *([] if node.stock else self.ready["pq_lines"])]

    def service(self):
        return Hosting(self.root / f"keys{next(_numbers)}", self.ready["origin"])

    def ports(self):
        return {80: self.ready["origin"].removeprefix("http://")}

    def visit(self, onion):
        """Stock tor fetches the server's page. It first forgets the descriptors that it holds."""
        with self.visitor.controller() as controller:
            controller.signal("NEWNYM")
        assert curl(self.visitor.socks, f"http://{onion}/").startswith("GET /bytes/N")

    def visit_pq(self, onion):
        assert curl(self.ready["socks"], f"http://pq.{onion}/").startswith("GET /bytes/N")


def reports(node):
    return {report["address"]: report for report in json.loads(node.info("pq/services"))}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    root = tmp_path_factory.mktemp("hosting")
    visitor = Node(root, "visitor", "client", stock=True)
    host = Node(root, "host", "service", stock=False)
    with ExitStack() as stack:
        ready = stack.enter_context(up("--relays", "6"))
        stack.enter_context(visitor.running(ready["tor_lines"]))
        stack.enter_context(host.running([*ready["tor_lines"], *ready["pq_lines"]]))
        visitor.await_bootstrap()
        host.await_bootstrap()
        yield Scene(root, ready, visitor, host)


@pytest.mark.parametrize("mode", [(), SINGLE], ids=["hidden", "single"])
def test_a_stock_client_reaches_our_service(scene, mode):
    node, service = scene.node(), scene.service()
    with hosting(node, [*scene.lines(node), *mode], [service]) as published:
        published()
        exchange(scene.visitor.socks, f"http://{service.address()}", 3_000_000, scene.root / "body")
        joined = [it for it in json.loads(node.info("pq/circuits")) if "onion" in it]
    assert {it["onion"]["protection"] for it in joined} == {"classical"}
    assert {len(it["hops"]) for it in joined} == {1 if mode else 4}
    assert warnings_about_us([scene.visitor]) == []


@pytest.mark.parametrize("maker_is_stock", [True, False], ids=["from_tor", "to_tor"])
def test_a_folder_keeps_its_address_under_the_other_program(scene, maker_is_stock):
    service, addresses, keys = scene.service(), set(), set()
    for stock in (maker_is_stock, not maker_is_stock):
        node = scene.node(stock=stock)
        # The directories still hold the other program's descriptor, which this one must outbid.
        with hosting(node, scene.lines(node), [service]) as published:
            published()
            addresses.add(service.address())
            keys.add((service.folder / "hs_ed25519_secret_key").read_bytes())
            if stock != maker_is_stock:
                scene.visit(service.address())
            if not stock:
                report, log = reports(node)[service.address()], node.log.read_text()
        (service.folder / "hostname").unlink()
    assert len(addresses) == len(keys) == 1
    assert report["committed"] != maker_is_stock
    assert (f"PQOnionPin {addresses.pop()} {report['pin']}" in log) == maker_is_stock


def test_sighup_starts_a_private_service_on_a_unix_socket(scene, tmp_path):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    node, service, path = scene.node(), scene.service(), tmp_path / "web socket"
    service.authorize(CLIENT_PUBLIC)
    with (
        socketserver.UnixStreamServer(str(path), Greeter) as server,
        node.running(scene.lines(node)),
    ):
        threading.Thread(target=server.handle_request, daemon=True).start()
        node.await_bootstrap()
        with node.torrc.open("a") as torrc:
            torrc.write(f'{service.lines[0]}\nHiddenServicePort 80 unix:"{path}"\n')
        node.child.send_signal(signal.SIGHUP)
        onion = service.address()
        wait_until("the descriptor", lambda: reports(node).get(onion, {}).get("published"))

        with pytest.raises(RuntimeError, match="curl exited 97"):
            curl(scene.visitor.socks, f"http://{onion}/")
        with scene.visitor.controller() as controller:
            add_client_key(controller, onion)
        assert curl(scene.visitor.socks, f"http://{onion}/") == "hello"


def test_stem_makes_a_service_and_brings_it_back_with_its_key(scene):
    with scene.host.controller() as controller:
        made = controller.create_ephemeral_hidden_service(
            scene.ports(), await_publication=True, timeout=60
        )
        onion = f"{made.service_id}.onion"
        scene.visit(onion)
        assert controller.list_ephemeral_hidden_services() == [made.service_id]
        with pytest.raises(stem.ProtocolError, match="collision"):
            controller.create_ephemeral_hidden_service(80, made.private_key_type, made.private_key)
        assert controller.remove_ephemeral_hidden_service(made.service_id)
        assert onion not in reports(scene.host)

        again = controller.create_ephemeral_hidden_service(
            scene.ports(), made.private_key_type, made.private_key, await_publication=True
        )
        assert (again.service_id, again.private_key) == (made.service_id, None)
        scene.visit_pq(onion)
    assert made.private_key[:40] not in scene.host.log.read_text()


def test_a_service_ends_with_its_connection_unless_it_is_detached(scene):
    with scene.host.controller() as other:
        with scene.host.controller() as owner:
            own = owner.create_ephemeral_hidden_service(80).service_id
            detached = owner.create_ephemeral_hidden_service(80, detached=True, discard_key=True)
            assert detached.private_key is None
            assert other.list_ephemeral_hidden_services(detached=True) == [detached.service_id]
            assert not other.remove_ephemeral_hidden_service(own)
            assert f"{own}.onion" in reports(scene.host)
        wait_until("the service to end", lambda: f"{own}.onion" not in reports(scene.host), 10)
        assert list(reports(scene.host)) == [f"{detached.service_id}.onion"]
        assert other.remove_ephemeral_hidden_service(detached.service_id)
    assert reports(scene.host) == {}


def test_add_onion_admits_only_the_clients_that_it_names(scene):
    with scene.host.controller() as controller:
        assert controller.get_conf("HiddenServiceSingleHopMode") == "0"
        refused = controller.msg("ADD_ONION NEW:BEST Port=80 Flags=NonAnonymous")
        assert str(refused) == "Tor is in anonymous hidden service mode"
        port, flags = f"Port=80,{scene.ports()[80]}", f"Flags=V3Auth ClientAuthV3={CLIENT_PUBLIC}"
        reply = str(controller.msg(f"ADD_ONION NEW:ED25519-V3 {port} {flags}"))
        service_id = re.search(r"ServiceID=(\w+)", reply)[1]
        onion = f"{service_id}.onion"
        wait_until("the descriptor", lambda: reports(scene.host)[onion]["published"])
        with pytest.raises(RuntimeError, match="curl exited 97"):
            curl(scene.visitor.socks, f"http://{onion}/")
        with scene.visitor.controller() as visitor:
            add_client_key(visitor, onion)
        assert curl(scene.visitor.socks, f"http://{onion}/").startswith("GET /bytes/N")
        assert controller.remove_ephemeral_hidden_service(service_id)


def test_stem_adds_and_removes_a_folder_and_a_faulty_one_changes_nothing(scene):
    good, faulty = (scene.service().folder for _ in range(2))
    faulty.mkdir()
    (faulty / "hs_ed25519_secret_key").write_text("not a key")
    with scene.host.controller() as controller:
        made = controller.create_hidden_service(str(good), 80, target_port=8080)
        with pytest.raises(stem.ControllerError, match="hs_ed25519_secret_key"):
            controller.create_hidden_service(str(faulty), 80)
        # stem has added the faulty one to its own copy.
        controller.clear_cache()
        assert controller.get_hidden_service_conf() == {
            str(good): {"HiddenServicePort": [(80, "127.0.0.1", 8080)]}
        }
        assert list(reports(scene.host)) == [made.hostname]
        assert controller.remove_hidden_service(str(good))
    assert reports(scene.host) == {}
