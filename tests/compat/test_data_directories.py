"""A node of this tree carries on from the data directory of the last release."""

import json

import pytest
from stem import CircuitExtensionFailed

from networks import NEW, NODES, OLD, Network
from testnet import ROLES, curl, run, up, wait_until

FOLLOWERS = (*ROLES, "client")


def leave_old_state(network):
    """Runs the last release, and stops it once the client holds a directory that has been used."""
    network.start(OLD, *NODES)
    network.await_directory()
    # First, so that no newer consensus than the one that the circuit names can follow.
    network.stop("authority")
    network.carry("one-pass")
    microdescriptors = network.info("client", "md/all")
    caches = [network.file(name, "cached-directory") for name in FOLLOWERS]
    wait_until(
        "the whole directory to be saved",
        lambda: all(it.exists() and it.read_text().count("\nr ") >= 4 for it in caches),
    )
    network.stop(*FOLLOWERS)
    return microdescriptors


def test_the_cached_directory_and_onion_keys_serve_while_the_authority_is_down(tmp_path, origin):
    with Network(tmp_path, origin) as network:
        leave_old_state(network)
        for name in FOLLOWERS:
            # Alone, so that it cannot have fetched the directory from another.
            network.start(NEW, name)
            network.await_directory()
            network.stop(name)
        network.start(NEW, *FOLLOWERS)
        network.await_directory()
        network.carry("telescoping")


def test_every_relay_is_listed_again_with_the_same_keys(tmp_path, origin):
    with Network(tmp_path, origin) as network:
        before = leave_old_state(network)
        for name in ("authority", *ROLES):
            listing = ("node", "-f", network.file(name, "torrc"), "--list-fingerprint")
            assert run(OLD, *listing) == run(NEW, *listing)
        network.forget_directory()
        # The torrcs name the authority's keys, so the client accepts no others.
        network.start(NEW, *NODES)
        network.await_directory()
        after = network.info("client", "md/all")
    assert before.count("ntor-onion-key") == 4
    assert sorted(after.splitlines()) == sorted(before.splitlines())


def test_one_pass_requests_that_the_old_relay_may_have_answered_stay_refused(tmp_path, origin):
    with Network(tmp_path, origin) as network:
        leave_old_state(network)
        network.start(NEW, *FOLLOWERS)
        network.await_directory()
        with pytest.raises(CircuitExtensionFailed):
            network.carry("one-pass")

        # Nothing but those files stood in the way.
        network.stop(*FOLLOWERS)
        for name in ROLES:
            network.file(name, "one-pass-floor").unlink()
        network.start(NEW, *FOLLOWERS)
        network.await_directory()
        network.carry("one-pass")


def test_a_client_keeps_its_guard(tmp_path, origin):
    def first_hop(binary):
        network.start(binary, "client")
        curl(network.socks, origin)
        circuits = json.loads(network.info("client", "pq/circuits"))
        (guard,) = {it["hops"][0]["fingerprint"] for it in circuits if it["status"] == "BUILT"}
        wait_until("the guard to be saved", lambda: guard in saved.read_text(), 10)
        network.stop("client")
        return guard, json.loads(saved.read_text().partition("\n")[2])

    # With five guards to choose from, and each entry's date, no new choice passes for the old one.
    with Network(tmp_path, origin, "--relays", "15") as network:
        saved = network.file("client", "guards")
        network.start(OLD, *(name for name in network.nodes if name != "client"))
        network.await_directory()
        old_guard, old_entries = first_hop(OLD)
        new_guard, new_entries = first_hop(NEW)
    assert new_guard == old_guard
    assert [{key: new_entries[0][key] for key in old_entries[0]}] == old_entries[:1]


def test_up_reopens_the_folder_of_an_old_network(tmp_path):
    def names(binary):
        with up("--dir", tmp_path, binary=binary) as ready:
            curl(ready["socks"], ready["origin"])
        relays = [(node["name"], node["fingerprint"], node["or"]) for node in ready["nodes"]]
        naming = [line for line in ready["tor_lines"] if line != "FetchDirInfoEarly 1"]
        return naming, ready["pq_lines"], relays

    assert names(OLD) == names(NEW)
