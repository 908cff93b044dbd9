"""What a node says of itself: whether requests would work, what its circuits got, and why not."""

import json
import os
import re
import signal
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from testnet import Node, pqntor, run, up, wait_until

ALL_STOCK = ("EntryNodes torguard", "MiddleNodes tormiddle", "ExitNodes torexit")
NO_PQ_HOP = "no post-quantum hop"


def metrics(address):
    with build_opener(ProxyHandler({})).open(f"http://{address}/metrics", timeout=30) as reply:
        return reply.read().decode()


def test_every_surface_says_that_requests_would_fail_without_the_only_guard():
    with up() as ready:
        nodes = {node["name"]: node for node in ready["nodes"]}
        ask = (pqntor(), "status", "--control", ready["control"])
        healthy = json.loads(run(*ask, "--json"))
        assert healthy["usable"] is True
        assert "reason" not in healthy
        assert run(*ask).splitlines()[1] == "Usable."

        os.kill(nodes["guard"]["pid"], signal.SIGKILL)
        wait_until("the status to change", lambda: '"reason"' in run(*ask, "--json"), 10)
        report = json.loads(run(*ask, "--json"))
        assert report["usable"] is False
        assert "guard" in report["reason"]
        assert re.match("Not usable: .*guard", run(*ask).splitlines()[1])
        page = metrics(nodes["client"]["metrics"])
        assert "\npqntor_ready 0\n" in page
        assert "127.0.0.1" not in page


@pytest.mark.parametrize(
    ("pins", "suite", "warnings"),
    [(ALL_STOCK, "ntor", 1), ((*ALL_STOCK[:2], "ExitNodes exit"), "hybrid", 0)],
    ids=["no PQ hop", "one PQ hop"],
)
def test_builds_count_under_the_suite_that_they_got(our_authority, pins, suite, warnings):
    lines = ("PQSuite hybrid", "PQRequire none", "MetricsPort auto", *pins)
    with our_authority.client(*lines) as client, client.controller() as controller:
        for _ in range(3):
            controller.new_circuit(await_build=True, timeout=30)
        page = metrics(client.info("net/listeners/metrics").strip('"'))
    counts = re.findall(r'pqntor_circuit_build_duration_seconds_count\{suite="(\w+)"} (\d+)', page)
    ((counted_as, count),) = counts
    assert counted_as == suite
    assert int(count) >= 3
    assert client.log.read_text().count(NO_PQ_HOP) == warnings


@pytest.mark.parametrize("stock", [False, True], ids=["pqntor", "tor"])
def test_a_refusal_to_extend_to_a_private_address_names_the_option(tmp_path, stock):
    relay = Node(tmp_path, "strict", "middle", stock=stock)
    with up(f"--allow={relay.identity}") as ready:
        lines = [*ready["tor_lines"], *ready["pq_lines"]]
        own = ready["tor_lines"] if stock else lines
        with relay.running([*own, "ExtendAllowPrivateAddresses 0"]):
            relay.await_relays(5)
            torrc = tmp_path / "torrc"
            pins = ["EntryNodes guard", "MiddleNodes strict", "PQRequire none"]
            torrc.write_text("\n".join([*lines, *pins]))
            argv = [pqntor(), "doctor", "--json", "--wait", "1", "-f", torrc]
            done = subprocess.run(argv, capture_output=True, timeout=120, check=False)
            counters = relay.info("pq/counters")
    fault = next(it for it in json.loads(done.stdout)["checks"] if it["status"] == "fail")
    assert (done.returncode, fault["name"]) == (1, "exit")
    assert "ExtendAllowPrivateAddresses 1 on strict" in fault["detail"]
    if not stock:
        assert json.loads(counters)["refusals"]["private_address"] > 1
        assert relay.log.read_text().count("set ExtendAllowPrivateAddresses 1") == 1
