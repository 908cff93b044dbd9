"""The control port, as stem uses it."""

import json
import os
import signal
import socket
from pathlib import Path
from queue import Queue

import pytest
import stem
import stem.connection
import stem.socket
from stem.control import EventType, Listener

import berger
from testnet import Node, connect, curl, pqntor, run, streams_on, up, wait_until

PATH = ["guard", "middle", "exit"]


@pytest.fixture
def controller(plain):
    with connect(plain["control"]) as controller:
        yield controller


def listen(controller, kind):
    events = Queue()
    controller.add_event_listener(events.put, kind)
    return iter(lambda: events.get(timeout=10), None)


def circuit_of_a_stream(controller, plain, *options):
    events = listen(controller, EventType.STREAM)
    curl(plain["socks"], *options, plain["origin"])
    return next(event.circ_id for event in events if event.status == "SUCCEEDED")


def talk(address, *lines):
    """The status codes that a node answers, up to the end of the connection."""
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=10) as connection:
        connection.sendall("".join(f"{line}\r\n" for line in lines).encode())
        return [int(line[:3]) for line in connection.makefile() if line[3] == " "]


def test_each_way_to_authenticate(plain, tmp_path):
    # One hash from each program.
    hashes = [
        run("tor", "--quiet", "--hash-password", "one"),
        run(pqntor(), "node", "--hash-password", "two"),
    ]
    node = Node(tmp_path, "client", "client", stock=False)
    lines = [f"HashedControlPassword {text.strip()}" for text in hashes]
    with node.running([*plain["tor_lines"], *plain["pq_lines"], *lines]):
        node.await_bootstrap()
        cookie, wrong = str(node.folder / "control_auth_cookie"), tmp_path / "wrong"
        wrong.write_bytes(bytes(32))
        assert os.stat(cookie).st_mode & 0o777 == 0o600

        def attempt(method, secret):
            with stem.socket.ControlPort(port=int(node.control.split(":")[1])) as connection:
                method(connection, secret)
                connection.send("GETINFO version")
                assert connection.recv().is_ok()

        methods = stem.connection
        attempt(methods.authenticate_cookie, cookie)
        attempt(methods.authenticate_safecookie, cookie)
        attempt(methods.authenticate_password, "one")
        attempt(methods.authenticate_password, "two")
        with pytest.raises(methods.IncorrectPassword):
            attempt(methods.authenticate_password, "three")
        with pytest.raises(methods.IncorrectCookieValue):
            attempt(methods.authenticate_cookie, str(wrong))
        with pytest.raises(methods.AuthSecurityFailure):
            attempt(methods.authenticate_safecookie, str(wrong))


def test_status_codes_are_those_of_stock_tor(our_authority):
    early = [["GETINFO version"], ["SIGNAL HALT"], ["FOO"], ["PROTOCOLINFO"] * 2, ["AUTHENTICATE"]]
    early += [["AUTHENTICATE zz"], ["AUTHCHALLENGE X 00"], ["AUTHCHALLENGE SAFECOOKIE 00", "FOO"]]
    later = [
        *("FOO", "", "+ZZ\r\nQUIT\r\n.", "USEFEATURE zz", "USEFEATURE VERBOSE_NAMES"),
        *("GETINFO", "GETINFO zz version", "GETINFO fingerprint", "GETINFO ns/name/zz"),
        *("GETCONF", "GETCONF zz", "SETCONF zz=1", 'SETCONF zz="', "SETCONF StrictNodes=x"),
        *("SETCONF DataDirectory=/zz", "SETEVENTS ZZ", "SIGNAL", "SIGNAL ZZ", "EXTENDCIRCUIT"),
        *("EXTENDCIRCUIT 999999 exit", "EXTENDCIRCUIT 0 zz", "EXTENDCIRCUIT 0 purpose=zz"),
        *("CLOSECIRCUIT", "CLOSECIRCUIT 999999", "ATTACHSTREAM 999999 0", "CLOSESTREAM 999999 1"),
        "QUIT",
    ]
    codes = []
    for stock in (True, False):
        with our_authority.client(stock=stock) as node:
            cookie = (node.folder / "control_auth_cookie").read_bytes().hex()
            answers = talk(node.control, f"AUTHENTICATE {cookie}", *later)[1:]
            before = [talk(node.control, *lines) for lines in early]
            codes.append((before, list(zip(later, answers, strict=True))))
    assert codes[1] == codes[0]


def test_information(controller, plain):
    nodes = {node["name"]: node for node in plain["nodes"]}
    assert controller.get_version() >= stem.version.Version("0.4.9.0")
    assert controller.get_pid() == nodes["client"]["pid"]
    assert "PROGRESS=100 TAG=done" in controller.get_info("status/bootstrap-phase")
    assert ["{}:{}".format(*at) for at in controller.get_listeners(Listener.SOCKS)] == [
        plain["socks"]
    ]

    listed = {entry.nickname: entry.fingerprint for entry in controller.get_network_statuses()}
    assert listed == {name: node["fingerprint"] for name, node in nodes.items() if name != "client"}
    entry = controller.get_network_status(listed["exit"])
    assert f"{entry.address}:{entry.or_port}" == nodes["exit"]["or"]
    assert len(list(controller.get_microdescriptors())) == len(listed)
    assert controller.get_microdescriptor("exit").exit_policy.can_exit_to(port=80)
    assert not controller.get_microdescriptor(listed["guard"]).exit_policy.can_exit_to(port=80)
    with pytest.raises(stem.DescriptorUnavailable):
        controller.get_network_status("nobody")


def test_traffic_is_counted(controller, plain):
    seconds = listen(controller, EventType.BW)
    before = int(controller.get_info("traffic/read"))
    curl(plain["socks"], f"{plain['origin']}/bytes/1000000", "-o", os.devnull)
    assert 1_000_000 < int(controller.get_info("traffic/read")) - before < 1_200_000
    assert sum(next(seconds).read for _ in range(2)) > 0


def test_a_circuits_events(controller):
    events = listen(controller, EventType.CIRC)
    circuit = controller.new_circuit(PATH, await_build=True)
    assert [name for _, name in controller.get_circuit(circuit).path] == PATH
    controller.close_circuit(circuit)
    assert controller.get_circuit(circuit, None) is None
    own = (event for event in events if event.id == circuit)
    story = [next(own) for _ in range(6)]
    assert [(event.status, len(event.path)) for event in story] == [
        ("LAUNCHED", 0), ("EXTENDED", 1), ("EXTENDED", 2), ("EXTENDED", 3), ("BUILT", 3), ("CLOSED", 3),
    ]  # fmt: skip
    assert story[-1].reason == "REQUESTED"


def test_a_circuit_grows_hop_by_hop_and_carries_a_stream(controller, plain):
    circuit = controller.new_circuit(PATH[:1], purpose="controller", await_build=True)
    controller.extend_circuit(circuit, PATH[1:], await_build=True)
    with streams_on(controller, circuit) as events:
        curl(plain["socks"], plain["origin"])
        wait_until("the stream's end", lambda: events[-1].status == "CLOSED", 10)
    assert [event.status for event in events] == ["NEW", "SENTCONNECT", "SUCCEEDED", "CLOSED"]
    assert (events[2].circ_id, f"http://{events[2].target}") == (circuit, plain["origin"])


def test_a_circuit_that_cannot_be_built_says_why():
    with up() as ready, connect(ready["control"]) as controller:
        with pytest.raises(stem.InvalidRequest, match="guard appears twice"):
            controller.new_circuit(["guard", "middle", "guard"])
        with connect(ready["nodes"][2]["control"]) as middle:
            middle.signal(stem.Signal.HALT)
        wait_until(
            "the middle's end", lambda: not Path(f"/proc/{ready['nodes'][2]['pid']}").exists()
        )
        with pytest.raises(stem.CircuitExtensionFailed) as failure:
            controller.new_circuit(PATH, await_build=True, timeout=10)
    assert failure.value.circ.remote_reason == "CONNECTFAILED"
    assert "hop 2 (middle)" in failure.value.circ.keyword_args["PQ_CAUSE"]


def test_a_controller_may_close_a_waiting_stream(controller, plain):
    def close(event):
        if event.status == "NEW":
            assert event.id in [stream.id for stream in controller.get_streams()]
            controller.close_stream(event.id)

    controller.add_event_listener(close, EventType.STREAM)
    controller.set_conf("__LeaveStreamsUnattached", "1")
    try:
        with pytest.raises(RuntimeError, match="curl exited 97"):
            curl(plain["socks"], plain["origin"])
    finally:
        controller.reset_conf("__LeaveStreamsUnattached")


def test_newnym_holds_for_the_very_next_stream(controller, plain):
    used = [circuit_of_a_stream(controller, plain)]
    assert circuit_of_a_stream(controller, plain) == used[0]
    for _ in range(5):
        controller.signal(stem.Signal.NEWNYM)
        used.append(circuit_of_a_stream(controller, plain))
    assert len(set(used)) == 6


@pytest.mark.parametrize(("suite", "build"), [("pq1024", "one-pass"), ("ntor", "telescoping")])
def test_a_new_suite_holds_for_the_very_next_stream(controller, plain, suite, build):
    circuit_of_a_stream(controller, plain)
    controller.set_options({"PQSuite": suite, "PQBuild": build})
    try:
        assert controller.get_conf("pqsuite") == suite
        circuit = circuit_of_a_stream(controller, plain)
        reports = json.loads(controller.get_info("pq/circuits"))
    finally:
        controller.reset_conf("PQSuite", "PQBuild")
    (hops,) = (report["hops"] for report in reports if str(report["id"]) == circuit)
    assert [(hop["suite"], hop["carriage"]) for hop in hops] == [(suite, build)] * 3
    assert controller.get_conf("PQSuite") == "hybrid"


def test_a_reload_takes_live_options_and_survives_a_faulty_torrc(plain, tmp_path):
    node = Node(tmp_path, "client", "client", stock=False)
    with node.running([*plain["tor_lines"], *plain["pq_lines"]]):
        node.await_bootstrap()
        # Stem deadlocks if a connection closes while it handles a RELOAD event. So only one is
        # open, and it stays so until that event has passed.
        node.disconnect()
        torrc = node.torrc.read_text()
        with node.controller() as controller:
            changes = listen(controller, EventType.CONF_CHANGED)
            signals = listen(controller, EventType.SIGNAL)
            node.torrc.write_text(f"{torrc}PQSuite pq512\nNickname other\n")
            node.child.send_signal(signal.SIGHUP)
            wait_until(
                "the refusal", lambda: "Nickname needs a restart" in node.log.read_text(), 10
            )
            node.torrc.write_text(f"{torrc}PQSuite pq768\n")
            controller.signal(stem.Signal.RELOAD)
            assert next(changes).changed == {"PQSuite": ["pq768"]}
            assert next(signals).signal == stem.Signal.RELOAD
            assert controller.msg("TAKEOWNERSHIP").is_ok()
        assert node.child.wait(10) == 0


def test_bergers_method(plain):
    times = berger.measure(plain["control"], plain["socks"], plain["origin"], 1000, 20)
    assert {what: len(seconds) for what, seconds in times.items()} == {
        "circuit": 1000, "GET": 20, "POST": 20,
    }  # fmt: skip
