"""What clients make of our exit's answers: names, their lifetimes, and each kind of refusal."""

import json
import queue
import resource
import socketserver
import struct
import threading
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from stem.control import EventType

from testnet import HOST, Node, curl, streams_on, up, wait_until

A, PTR, SERVFAIL, NXDOMAIN = 1, 12, 2, 3
# The name and type of each record, with its TTL and data.
ZONE = {
    ("brief.test", A): (20, bytes([127, 0, 0, 1])),
    ("lasting.test", A): (900, bytes([127, 0, 0, 1])),
    ("barred.test", A): (20, bytes([127, 0, 0, 9])),
    ("1.2.0.192.in-addr.arpa", PTR): (900, b"\x07lasting\x04test\0"),
    ("1.0.0.10.in-addr.arpa", PTR): (900, b"\x06inside\x04test\0"),
}


class NameServer(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        labels, end = [], 12
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode().lower())
            end += 1 + length
        name, kind = ".".join(labels), int.from_bytes(query[end + 1 : end + 3], "big")
        answer, code = b"", {"broken.test": SERVFAIL, "gone.test": NXDOMAIN}.get(name, 0)
        if (name, kind) in ZONE:
            ttl, data = ZONE[name, kind]
            answer = struct.pack(">HHHIH", 0xC00C, kind, 1, ttl, len(data)) + data
        header = query[:2] + struct.pack(">5H", 0x8180 | code, 1, bool(answer), 0, 0)
        sock.sendto(header + query[12 : end + 5] + answer, self.client_address)


@pytest.fixture(scope="module", autouse=True)
def name_server():
    """The namespace's resolv.conf names this address."""
    with socketserver.UDPServer((HOST, 53), NameServer) as server:
        threading.Thread(target=server.serve_forever).start()
        yield
        server.shutdown()


class Setup:
    """A network with one more exit, which refuses an address and a port."""

    def __init__(self, root, ready, relay):
        self.root, self.ready, self.exit = root, ready, relay
        self.port = ready["origin"].rsplit(":", 1)[1]

    @contextmanager
    def client(self, name, *lines, stock):
        node = Node(self.root, name, "client", stock=stock)
        own = [] if stock else self.ready["pq_lines"]
        with node.running([*self.ready["tor_lines"], *own, "ExitNodes picky", *lines]):
            node.await_relays(5)
            node.await_bootstrap()
            with node.controller() as controller:
                yield node, controller


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    root = tmp_path_factory.mktemp("exit")
    relay = Node(root, "picky", "exit", stock=False)
    own = ["ExitPolicy reject 127.0.0.9:*, reject *:25", "Log debug stderr"]
    with (
        up(f"--allow={relay.identity}") as ready,
        relay.running([*ready["tor_lines"], *ready["pq_lines"], *own]),
    ):
        relay.await_relays(5)
        yield Setup(root, ready, relay)


@pytest.fixture(scope="module")
def tor(setup):
    with setup.client("tor", "Log info stdout", stock=True) as client:
        yield client


@contextmanager
def events_of(controller, kind):
    events = queue.SimpleQueue()
    controller.add_event_listener(events.put, kind)
    try:
        yield events
    finally:
        controller.remove_event_listener(events.put)


def minutes_left(mapping):
    left = mapping.utc_expiry.replace(tzinfo=UTC) - datetime.now(UTC)
    return round(left.total_seconds() / 60)


def refusal(controller, socks, url):
    """The reason that the exit gives for the first stream to this URL."""
    with events_of(controller, EventType.STREAM) as events:
        with pytest.raises(RuntimeError):
            curl(socks, "--max-time", "3", url)
        while not (event := events.get(timeout=30)).reason:
            pass
    return event.remote_reason or event.reason


@pytest.mark.parametrize(
    ("question", "answer", "minutes"),
    [
        ("brief.test", HOST, 5),
        ("lasting.test", HOST, 60),
        ("mode=reverse 192.0.2.1", "lasting.test", 60),
    ],
)
def test_resolved_carries_the_answer_and_its_clipped_ttl(tor, question, answer, minutes):
    _, controller = tor
    with events_of(controller, EventType.ADDRMAP) as mappings:
        assert controller.msg(f"RESOLVE {question}").is_ok()
        mapping = mappings.get(timeout=30)
    assert (mapping.destination, minutes_left(mapping)) == (answer, minutes)


@pytest.mark.parametrize("question", ["gone.test", "broken.test", "mode=reverse 10.0.0.1"])
def test_a_missing_name_a_failing_server_and_a_private_address_give_errors(tor, question):
    _, controller = tor
    with events_of(controller, EventType.ADDRMAP) as mappings:
        assert controller.msg(f"RESOLVE {question}").is_ok()
        assert mappings.get(timeout=30).error


@pytest.mark.parametrize("target", ["127.0.0.9:80", "barred.test:80", "brief.test:25"])
def test_a_stock_client_keeps_an_exit_that_has_refused_one_destination(setup, tor, target):
    node, controller = tor
    # Left to itself, it would not ask for a port that the directory shows as closed.
    circuit = controller.new_circuit(["guard", "middle", "picky"], await_build=True, timeout=30)
    with streams_on(controller, circuit):
        assert refusal(controller, node.socks, f"http://{target}") == "EXITPOLICY"
    assert "more restrictive than its exit policy" not in node.log.read_text()
    curl(node.socks, setup.ready["origin"])


def test_an_exit_does_not_connect_back_into_the_network(setup):
    (line,) = (line for line in setup.ready["tor_lines"] if line.startswith("DirAuthority"))
    dir_port = line.split()[-2]
    # A stock client would not even ask.
    with setup.client("reentering", stock=False) as (node, controller):
        or_port = f"localhost:{controller.get_network_status('guard').or_port}"
        for target in (dir_port, or_port):
            assert refusal(controller, node.socks, f"http://{target}") == "CONNECTREFUSED"
    assert json.loads(setup.exit.info("pq/counters"))["refusals"]["reentry"] == 2


def test_the_exit_logs_no_name_even_at_debug(setup, tor):
    curl(tor[0].socks, f"http://brief.test:{setup.port}")
    assert "brief" not in setup.exit.log.read_text()


@pytest.mark.parametrize("host", [HOST, "brief.test"])
def test_an_exit_without_descriptors_says_resourcelimit(setup, host):
    pid, url = setup.exit.child.pid, f"http://{host}:{setup.port}"
    with setup.client(f"to-{host}", stock=False) as (node, controller):
        curl(node.socks, url)
        wait_until("the stream to end", lambda: not node.info("stream-status"), 10)
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            assert refusal(controller, node.socks, url) == "RESOURCELIMIT"
        finally:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
