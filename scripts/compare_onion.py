"""Measures a post-quantum onion connection beside one between two stock ends, with curl.

Both pairs use the same pqntor relays and the same server, and take turns, so that a busy moment
hurts both. Prints a Markdown table.

    scripts/interop.sh --run python3 scripts/compare_onion.py
"""

import argparse
import json
import os
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from testnet import Node, connect, curl, up, wait_until


@dataclass
class Pair:
    """A client and a service, and what has been measured between them."""

    socks: str
    control: str
    host: str
    first_byte_ms: list[float] = field(default_factory=list)
    mb_per_second: list[float] = field(default_factory=list)

    def fetch(self, length: int) -> tuple[float, float]:
        """The seconds to the answer's first byte, and from there to its last.

        Credentials that the client has not seen make it arrange a new rendezvous. It has the
        service's descriptor already, from `is_reachable`.
        """
        before = self.joined_circuits()
        printed = curl(
            self.socks,
            *("--proxy-user", f"{uuid.uuid4().hex}:x", "-o", os.devnull),
            *("-w", "%{time_starttransfer} %{time_total} %{size_download}"),
            f"http://{self.host}/bytes/{length}",
        )
        first, last, received = map(float, printed.split())
        if received != length:
            raise RuntimeError(f"{received:.0f} of {length} bytes arrived")
        if not self.joined_circuits() - before:
            raise RuntimeError("the client used an old rendezvous, or has dropped the new one")
        return first, last - first

    def joined_circuits(self) -> set[str]:
        with connect(self.control) as controller:
            circuits = controller.get_info("circuit-status").splitlines()
        return {line.split()[0] for line in circuits if "PURPOSE=HS_CLIENT_REND" in line}

    def is_reachable(self) -> bool:
        try:
            return bool(curl(self.socks, f"http://{self.host}/"))
        except RuntimeError:
            return False


def start_stock_pair(stack: ExitStack, network: dict[str, Any]) -> Pair:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    client, service = (Node(root, name, "client", stock=True) for name in ("client", "service"))
    target = network["origin"].removeprefix("http://")
    hosting = [f"HiddenServiceDir {root / 'keys'}", f"HiddenServicePort 80 {target}"]
    stack.enter_context(service.running([*network["tor_lines"], *hosting]))
    stack.enter_context(client.running(network["tor_lines"]))
    service.await_bootstrap()
    client.await_bootstrap()
    address = (root / "keys" / "hostname").read_text().strip()
    wait_until("the stock service", lambda: service.info(f"hs/service/desc/id/{address[:56]}"))
    return Pair(client.socks, client.control, address)


def protections(control: str) -> set[str]:
    with connect(control) as controller:
        circuits = json.loads(controller.get_info("pq/circuits"))
    return {circuit["onion"]["protection"] for circuit in circuits if "onion" in circuit}


def spread(values: list[float]) -> str:
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:.1f} ({low:.1f} to {high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="hybrid", help="of our ends' hops")
    parser.add_argument("--connections", type=int, default=40, help="by each pair; at least 2")
    parser.add_argument("--downloads", type=int, default=5, help="by each pair; at least 2")
    parser.add_argument("--megabytes", type=int, default=100, help="in each download")
    parser.add_argument(
        "--pause",
        type=float,
        default=1.5,
        help="seconds before each request, in which both programs replace their spare circuits",
    )
    args = parser.parse_args()
    if min(args.connections, args.downloads) < 2:
        parser.error("quartiles need at least 2 connections and 2 downloads")

    with up("--onion", "--suite", args.suite) as network, ExitStack() as stack:
        ours = Pair(network["socks"], network["control"], f"pq.{network['onion']}")
        stock = start_stock_pair(stack, network)
        for pair in (stock, ours):
            wait_until(f"{pair.host} to answer", pair.is_reachable)
        for pair in (stock, ours) * args.connections:
            time.sleep(args.pause)
            pair.first_byte_ms.append(1000 * pair.fetch(1)[0])
        for pair in (stock, ours) * args.downloads:
            time.sleep(args.pause)
            pair.mb_per_second.append(args.megabytes / pair.fetch(args.megabytes * 10**6)[1])
        if (seen := protections(ours.control)) != {"pq-authenticated"}:
            raise RuntimeError(f"our connections were {seen}")

    print("| Median (quartiles) | Tuned stock ends | pqntor ends, PQ | Ratio |\n|---|--:|--:|--:|")
    for name, theirs, mine in (
        ("First byte over a new rendezvous, ms", stock.first_byte_ms, ours.first_byte_ms),
        ("Download, MB/s", stock.mb_per_second, ours.mb_per_second),
    ):
        ratio = statistics.median(mine) / statistics.median(theirs)
        print(f"| {name} | {spread(theirs)} | {spread(mine)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
