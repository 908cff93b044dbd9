"""What a script could read from the last release, it can read from this tree. More may be added."""

import json
import re
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

import pytest

from networks import NEW, NODES, OLD, printed_json
from testnet import connect, curl, run, up

GETINFO_KEYS = [
    *("version", "process/pid", "uptime", "config-file", "config-text", "events/names"),
    *("circuit-status", "stream-status", "traffic/read", "traffic/written"),
    *(f"status/{key}" for key in ("bootstrap-phase", "circuit-established", "enough-dir-info")),
    *(f"{kind}/{which}" for kind in ("ns", "md") for which in ("all", "name/exit")),
    *(f"net/listeners/{kind}" for kind in ("or", "dir", "socks", "metrics", "control")),
    *("pq/circuits", "pq/counters"),
]
ELEMENTS = """\
OBJECT_NAME,NORAD_CAT_ID,EPOCH,MEAN_MOTION,ECCENTRICITY,INCLINATION,RA_OF_ASC_NODE,ARG_OF_PERICENTER,MEAN_ANOMALY,BSTAR
LOW,1,2026-01-01T00:00:00,15,0,53,0,0,0,0
"""


def outline(value, path=""):
    """The path and the type of everything in a JSON value. A null stands for any type."""
    if isinstance(value, dict):
        return {path}.union(*(outline(inner, f"{path}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return {path}.union(*(outline(inner, f"{path}[]") for inner in value))
    kinds = {bool: "boolean", int: "number", float: "number", str: "string"}
    return {path} if value is None else {path, f"{path}: {kinds[type(value)]}"}


def assert_kept(old, new):
    assert len(old) > 1
    assert old - new == set()


@pytest.fixture(scope="module")
def networks():
    """An old network and a new one, which have each carried a request."""
    with ExitStack() as stack:
        both = [stack.enter_context(up(binary=binary)) for binary in (OLD, NEW)]
        for ready in both:
            curl(ready["socks"], ready["origin"])
        yield both


def node(ready, name):
    return next(it for it in ready["nodes"] if it["name"] == name)


@pytest.mark.parametrize("name", NODES)
def test_metrics_keep_their_names_types_labels_and_buckets(networks, name):
    def series(ready):
        url = f"http://{node(ready, name)['metrics']}/metrics"
        with build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
            lines = reply.read().decode().splitlines()
        # Which refusals and handshakes a node has met by now is a matter of timing.
        lines = [line for line in lines if not re.search('refusals|"fast"|"legacy-ntor"', line)]
        found = {line for line in lines if line.startswith("# TYPE")}
        for line in (line for line in lines if line and not line.startswith("#")):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
            metric = re.match(r"\w+", line)[0]
            bucket = float(labels.get("le", 0))
            found.add((metric, *sorted(labels), labels.get("direction"), bucket))
        return found

    assert_kept(*map(series, networks))


@pytest.mark.parametrize("name", NODES)
def test_the_control_port_keeps_its_keys(networks, name):
    def keys(ready):
        with connect(node(ready, name)["control"]) as controller:
            answers = controller.get_info(GETINFO_KEYS)
            options = [line.split()[0] for line in answers["config-text"].splitlines()]
            assert all(controller.get_conf(option) for option in options)
        found = {*answers, *options, *answers["events/names"].split()}
        for key in ("circuit-status", "status/bootstrap-phase"):
            found |= {f"{key} {word}" for word in re.findall(r"\b([A-Z_]+)=", answers[key])}
        for key in ("ns/name/exit", "md/name/exit"):
            found |= {f"{key} {word}" for word in re.findall(r"(?m)^([a-z-]+) ", answers[key])}
        for key in ("pq/circuits", "pq/counters"):
            found |= outline(json.loads(answers[key]), key)
        return found

    assert_kept(*map(keys, networks))


def test_up_keeps_its_json(networks):
    assert_kept(*map(outline, networks))


def test_commands_that_ask_a_node_keep_their_json(networks):
    def outlines(binary, ready):
        status = printed_json(binary, "status", "--control", ready["control"])
        doctor = printed_json(binary, "doctor", "-f", node(ready, "client")["torrc"])
        return outline({"status": status, "doctor": doctor})

    assert_kept(*map(outlines, (OLD, NEW), networks))


@pytest.mark.parametrize(
    "command",
    [
        "doctor",
        "init {inventory} --out {out}",
        "lab list",
        "lab show leo-orbit",
        "lab run uav-link --no-loss --suites pq512 --trials 2 --bulk-seconds 1 --out {out}",
        "passes {elements} --station=-10,100",
        "bench handshake --iterations 2 --warmup 0",
        "bench network --circuits 2 --seconds 1 --idle-circuits 10",
    ],
    ids=lambda command: " ".join(command.split()[:2]),
)
def test_other_commands_keep_their_json(tmp_path, command):
    files = {"inventory": tmp_path / "inventory.toml", "elements": tmp_path / "elements.csv"}
    files["inventory"].write_text(run(OLD, "init", "--example"))
    files["elements"].write_text(ELEMENTS)

    def outlined(binary, out):
        arguments = (word.format(**files, out=tmp_path / out) for word in command.split())
        return outline(printed_json(binary, *arguments))

    assert_kept(outlined(OLD, "old"), outlined(NEW, "new"))
