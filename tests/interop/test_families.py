"""Stock relays that prove their family with a shared key, under our authority."""

import os
from contextlib import ExitStack

import pytest

from testnet import HOST, Node, connect, run, up, wait_until

CIRCUITS = 24


def new_family(path):
    """Makes a family key, and gives the torrc lines of a member."""
    path.mkdir(mode=0o700)
    # Even here a made-up authority keeps tor's built-in ones out.
    torrc = path / "torrc"
    torrc.write_text(f"DirAuthority none v3ident={'E' * 40} {HOST}:1 {'F' * 40}\n")
    options = ("--defaults-torrc", os.devnull, "-f", torrc, "--DataDirectory", path)
    run("tor", *options, "--keygen-family", path / "key")
    family_id = (path / "key.public_family_id").read_text().strip()
    return [f"FamilyKeyDirectory {path}", f"FamilyId {family_id}"]


def count_relays(controller):
    return controller.get_info("md/all", "").count("ntor-onion-key")


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """The exit torexit and the relay sibling are one family, and stranger is of another."""
    root = tmp_path_factory.mktemp("families")
    one, another = new_family(root / "one"), new_family(root / "another")
    members = [
        ("torexit", "exit", one),
        ("sibling", "middle", one),
        ("stranger", "middle", another),
    ]
    relays = {Node(root, name, role, stock=True): lines for name, role, lines in members}
    with ExitStack() as stack:
        ready = stack.enter_context(up(*(f"--allow={relay.identity}" for relay in relays)))
        for relay, lines in relays.items():
            stack.enter_context(relay.running([*ready["tor_lines"], *lines]))
        # A stock client keeps its first consensus for hours, so every source must have them all.
        for node in ready["nodes"]:
            if node["or"]:
                with connect(node["control"]) as controller:
                    wait_until("7 relays", lambda it=controller: count_relays(it) == 7)
        yield ready


@pytest.mark.parametrize("stock", [False, True], ids=["pqntor", "tor"])
def test_a_client_keeps_a_family_out_of_one_circuit(families, tmp_path, stock):
    ready = families
    lines = [*ready["tor_lines"], *([] if stock else [*ready["pq_lines"], "PQRequire none"])]
    # That leaves sibling and stranger for the middle, with equal weights.
    lines += ["EntryNodes guard", "ExitNodes torexit", "ExcludeNodes middle,exit,authority"]
    client = Node(tmp_path, "client", "client", stock=stock)
    with client.running(lines):
        client.await_relays(7)
        client.await_bootstrap()
        with client.controller() as controller:
            circuits = [controller.new_circuit(await_build=True) for _ in range(CIRCUITS)]
            paths = {tuple(name for _, name in controller.get_circuit(it).path) for it in circuits}
    assert paths == {("guard", "stranger", "torexit")}
