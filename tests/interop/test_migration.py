"""The steps of docs/migration.md, and the policies that say which hops must be post-quantum."""

import json
import socket

import pytest
from stem import Flag
from stem.control import EventType

from testnet import HOST, ROLES, Node, curl, pqntor, run, streams_on, up, wait_until


def status(node):
    return json.loads(run(pqntor(), "status", "--json", "--control", node.control))


def tors_account_of_a_request(client, controller, origin, length):
    """The CIRC_BW events of a fresh circuit that has carried a request of this many bytes."""
    events = []
    controller.add_event_listener(events.append, EventType.CIRC_BW)
    circuit = controller.new_circuit(ROLES, purpose="controller", await_build=True, timeout=30)
    proxy = (HOST, int(client.socks.split(":")[1]))
    with streams_on(controller, circuit), socket.create_connection(proxy, timeout=30) as stream:
        port = int(origin.rsplit(":", 1)[1]).to_bytes(2, "big")
        stream.sendall(b"\x04\x01" + port + socket.inet_aton(HOST) + b"\0")
        assert stream.recv(8)[1] == 0x5A
        stream.sendall(b"GET /bytes/5000 HTTP/1.1\r\nPad: ".ljust(length - 4, b"x") + b"\r\n\r\n")

        def own():
            return [event for event in events if event.id == circuit]

        wait_until("the answer", lambda: sum(event.read for event in own()) > 5000, 30)
        return own()


def test_a_stock_client_joins_by_the_tor_lines_with_congestion_control_and_cgo(tmp_path, plain):
    client = Node(tmp_path, "client", "client", stock=True)
    with client.running(plain["tor_lines"]):
        client.await_bootstrap()
        assert curl(client.socks, plain["origin"]).startswith("GET /bytes/N")
        with client.controller() as controller:
            short, long = (
                tors_account_of_a_request(client, controller, plain["origin"], length)
                for length in (488, 489)
            )
    assert "CWND" in long[-1].keyword_args
    # Tor names no cipher, but a cell of 509 bytes holds 488 of data under CGO and 498 under tor1.
    assert sum(event.written for event in long) - sum(event.written for event in short) == 509


def test_authorities_list_both_kinds_of_relay_as_running(network):
    with network.client(stock=True) as client, client.controller() as controller:
        flags = {entry.nickname: entry.flags for entry in controller.get_network_statuses()}
    for name in ("guard", "middle", "exit", "torguard", "tormiddle", "torexit"):
        assert Flag.RUNNING in flags[name]
        assert (Flag.EXIT in flags[name]) == name.endswith("exit")


def test_require_any_upgrades_the_exit_behind_stock_relays(network):
    pins = ("EntryNodes torguard", "MiddleNodes tormiddle")
    with network.client("PQRequire any", *pins) as client:
        network.exchange(client.socks, 100_000)
        built = [circuit for circuit in status(client)["circuits"] if circuit["status"] == "BUILT"]
    assert built
    for circuit in built:
        hops = [
            (hop["nickname"], hop["carriage"], hop["authentication"]) for hop in circuit["hops"]
        ]
        assert hops == [
            ("torguard", "telescoping", "x25519"),
            ("tormiddle", "telescoping", "x25519"),
            ("exit", "upgrade", "x25519+ml-kem"),
        ]


@pytest.mark.parametrize(
    "lines",
    [["ExitNodes torexit"], ["PQRequire any", "ExcludeNodes authority,guard,middle,exit"]],
    ids=["all", "any"],
)
def test_a_policy_that_cannot_be_met_fails_closed(our_authority, lines):
    with our_authority.client(*lines, "SocksTimeout 1", wait=False) as client:
        client.await_relays(our_authority.size)
        with pytest.raises(RuntimeError, match="curl exited 97"):
            curl(client.socks, our_authority.origin)
        assert status(client)["circuits"] == []
        assert "PQRequire" in client.log.read_text()


def test_classical_trust_must_be_asked_for(stock_authorities, tmp_path):
    client = Node(tmp_path, "client", "client", stock=False)
    with client.running([*stock_authorities.lines, "PQRequire none"]):
        wait_until("the reason", lambda: "PQTrust" in client.info("status/bootstrap-phase"), 20)
        assert client.info("ns/all") == ""


def test_a_minority_of_the_authorities_is_not_enough(stock_authorities, tmp_path):
    # The same servers under other identities: two of the three signatures no longer count.
    first, *others = stock_authorities.lines
    strangers = [
        line.replace(line.split("v3ident=")[1][:40], str(index) * 40)
        for index, line in enumerate(others, start=1)
    ]
    client = Node(tmp_path, "client", "client", stock=False)
    with client.running([first, *strangers, "PQTrust classical", "PQRequire none"]):
        wait_until("the reason", lambda: "sign" in client.info("status/bootstrap-phase"), 20)
        assert client.info("ns/all") == ""


def test_a_stock_relay_keeps_its_fingerprint_as_it_becomes_ours(tmp_path):
    relay = Node(tmp_path, "convert", "middle", stock=True)
    fingerprint, ed25519 = relay.fingerprint, relay.identity
    relay.stock = False
    relay.list_identity()
    assert (relay.fingerprint, relay.identity[:4]) == (fingerprint, "pq1:")

    with up("--allow", relay.identity) as ready:
        lines = [*ready["tor_lines"], *ready["pq_lines"]]
        client = Node(tmp_path, "client", "client", stock=False)
        with relay.running(lines):
            relay.await_relays(5)
            with client.running([*lines, f"MiddleNodes {fingerprint}"]):
                client.await_bootstrap()
                curl(client.socks, ready["origin"])
                assert f"id ed25519 {ed25519}" in client.info(f"md/id/{fingerprint}")
                hop = status(client)["circuits"][0]["hops"][1]
    assert (hop["fingerprint"], hop["pq"]) == (fingerprint, True)
