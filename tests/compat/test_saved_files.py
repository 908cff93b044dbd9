"""Scenarios, inventories and runs that the last release wrote still open, and mean the same."""

import re

from networks import NEW, OLD, printed_json
from testnet import run


def restricted(new, old):
    """The new JSON value, without the keys that the old one lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: restricted(new[key], old[key]) for key in new.keys() & old.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [restricted(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_every_scenario_opens_with_the_same_links(tmp_path):
    names = [scenario["id"] for scenario in printed_json(OLD, "lab", "list")["scenarios"]]
    assert "leo-orbit" in names
    for name in names:
        file = tmp_path / f"{name}.toml"
        file.write_text(run(OLD, "lab", "show", name))
        old, new = (printed_json(binary, "lab", "show", file) for binary in (OLD, NEW))
        assert restricted(new, old) == old


def test_an_inventory_opens_and_its_hosts_keep_their_keys(tmp_path):
    inventory, out = tmp_path / "inventory.toml", tmp_path / "out"
    inventory.write_text(run(OLD, "init", "--example"))

    def keys():
        return {file: file.read_bytes() for file in out.glob("hosts/*/keys/*")}

    old, old_keys = printed_json(OLD, "init", inventory, "--out", out), keys()
    torrcs = list(out.glob("hosts/*/*.torrc"))
    assert old_keys and torrcs
    for torrc in torrcs:
        assert run(NEW, "node", "-f", torrc, "--verify-config") == "Configuration was valid\n"

    new = printed_json(NEW, "init", inventory, "--out", out)
    assert [host["fingerprint"] for host in new["hosts"]] == [
        host["fingerprint"] for host in old["hosts"]
    ]
    assert old_keys.items() <= keys().items()


def test_a_run_gives_the_same_figures(tmp_path):
    options = ("uav-link", "--no-loss", "--suites", "ntor,pq512", "--trials", "3")
    run(OLD, "lab", "run", *options, "--out", tmp_path)
    report = tmp_path / "report.html"

    def figures(binary):
        report.unlink()
        run(binary, "lab", "report", tmp_path)
        cells = re.findall(r"<td[^>]*>(.*?)</td>", report.read_text())
        return set(re.findall(r"\d+\.\d+", " ".join(cells)))

    old = figures(OLD)
    assert old
    assert old <= figures(NEW)
