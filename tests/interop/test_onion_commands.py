"""`up --onion`, `serve`, and what `get`, `status` and `doctor` say of onion services.

All share the network that the README's first line starts, on its usual ports.
"""

import json
import re
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from test_commands import command, complaint
from testnet import Node, pattern, pqntor, process, run, wait_until

README = Path(__file__).parents[2] / "README.md"
BLOCK = re.search(r"```sh\n(pqntor up --onion.*?)```", README.read_text(), re.DOTALL)[1]
UP, SERVE, GET = (shlex.split(line, comments=True)[1:] for line in BLOCK.splitlines())
CLOSED_PORT = "1"


@pytest.fixture(scope="module")
def ready():
    with process([pqntor(), *UP, "--json"], stdout=subprocess.PIPE) as child:
        yield json.loads(child.stdout.readline())


@contextmanager
def serving(*arguments):
    """Gives the process and its address."""
    argv = [pqntor(), "serve", "--json", *arguments]
    with process(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        line = child.stdout.readline()
        assert line, child.stderr.read()
        yield child, json.loads(line)["onion"]


def origin(ready):
    return ready["origin"].removeprefix("http://")


def node(ready, role):
    return next(it for it in ready["nodes"] if it["role"] == role)


def status(*arguments):
    return json.loads(run(pqntor(), "status", "--json", *arguments))


def steps(*arguments):
    """What doctor says of each step of a visit."""
    done = command("doctor", "--json", *arguments)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    names = ("descriptor", "introduction", "rendezvous", "port")
    return {it["name"]: it for it in report["checks"] if it["name"] in names}


def verdicts(*arguments):
    return [check["status"] for check in steps(*arguments).values()]


def test_the_three_lines_of_the_readme(ready, tmp_path):
    (tmp_path / "index.html").write_text("my page")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.1", int(SERVE[-1])), handler) as server,
        process([pqntor(), *SERVE], stdout=subprocess.PIPE, text=True) as child,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        printed = (re.search(r"http://(\w{56})\.onion/", line) for line in child.stdout)
        address = next(filter(None, printed))[1]
        assert run(pqntor(), *(word.replace("ADDRESS", address) for word in GET)) == "my page"
        server.shutdown()


def test_up_offers_the_test_server_and_status_shows_the_protection(ready):
    roles = [it["role"] for it in ready["nodes"]]
    assert roles == ["authority", *["guard", "middle", "exit"] * 2, "client", "service"]
    assert command("get", f"pq.{ready['onion']}/bytes/300000").stdout == pattern(300_000)

    joined = {"address": ready["onion"], "protection": "pq-authenticated"}
    at_service = ("--control", node(ready, "service")["control"])
    for report in (status(), status(*at_service)):
        assert joined in [circuit.get("onion") for circuit in report["circuits"]]
    assert f"Joined to {ready['onion']}: pq-authenticated" in run(pqntor(), "status")
    assert f"Service {ready['onion']}: published" in run(pqntor(), "status", *at_service)


def test_serve_keeps_its_address_in_a_private_key_file(ready, tmp_path):
    key = tmp_path / "key"
    with serving(origin(ready), "--key", key, "--port", "81") as (child, address):
        assert command("get", f"pq.{address}:81/bytes/9").stdout == pattern(9)
        assert "already" in complaint(1, "serve", origin(ready), "--key", key)
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0
    assert key.stat().st_mode & 0o077 == 0
    wait_until("the service to end", lambda: status()["services"] == [], 10)

    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    with serving(origin(ready), "--key", key) as (_, again):
        assert again == address
        assert command("get", f"pq.{address}/bytes/9").stdout == pattern(9)

    key.write_text("not a key")
    assert str(key) in complaint(2, "serve", origin(ready), "--key", key)
    assert key.read_text() == "not a key"


def test_serve_offers_a_unix_socket(ready, tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "a b"))
        server.listen()
        with serving(f"unix:{tmp_path / 'a b'}") as (_, address):
            assert verdicts("--to", address) == ["ok"] * 4


def test_a_server_that_is_down_is_named_by_serve_get_and_doctor(ready):
    with serving(CLOSED_PORT) as (child, address):
        assert "nothing listens on 127.0.0.1:1" in child.stderr.readline()
        assert "nothing listens behind it" in complaint(1, "get", address)
        assert "latest connection to 127.0.0.1:1 failed" in child.stderr.readline()
        assert verdicts("--to", address) == ["ok", "ok", "ok", "fail"]


def test_serve_ends_with_its_node_and_then_the_introduction_fails(ready, tmp_path):
    host = Node(tmp_path, "host", "client", stock=False)
    with host.running([*ready["tor_lines"], *ready["pq_lines"]]):
        host.await_bootstrap()
        with serving(origin(ready), "--control", host.control) as (child, address):
            host.child.kill()
            assert child.wait(30) == 1
            assert "the node has gone away" in child.stderr.read()
    assert verdicts("--to", address) == ["ok", "fail"]
    assert "introduction" in complaint(1, "get", address)


def test_an_unknown_address_and_a_mistyped_one_have_their_own_errors(ready, tmp_path):
    inventory = tmp_path / "inventory.toml"
    example = run(pqntor(), "init", "--example")
    inventory.write_text(example.replace('"origin"', '"origin", "service"'))
    written = json.loads(run(pqntor(), "init", inventory, "--out", tmp_path / "out", "--json"))
    unknown = written["hosts"][0]["onion"]
    assert "descriptor was not found" in complaint(1, "get", unknown)
    assert verdicts("--to", unknown) == ["fail"]

    mistyped = ("b" if unknown[0] == "a" else "a") + unknown[1:]
    assert "mistyped" in complaint(2, "get", mistyped)
    assert "mistyped" in complaint(2, "doctor", "--to", mistyped)


def test_doctor_follows_a_visit_from_the_torrc_of_either_end(ready, tmp_path):
    seen = steps("-f", node(ready, "client")["torrc"], "--to", f"pq.{ready['onion']}")
    assert [check["status"] for check in seen.values()] == ["ok"] * 4
    assert "pq-authenticated" in seen["rendezvous"]["detail"]

    torrc = Path(node(ready, "service")["torrc"])
    assert verdicts("-f", torrc) == ["ok"] * 4
    (tmp_path / "torrc").write_text(f"{torrc.read_text()}HiddenServicePort 22 {CLOSED_PORT}\n")
    port = steps("-f", tmp_path / "torrc")["port"]
    assert (port["status"], port["cause"]) == ("fail", "unreachable")
    assert "22: nothing listens on 127.0.0.1:1" in port["detail"]
