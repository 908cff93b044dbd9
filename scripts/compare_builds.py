"""Measures two pqntor binaries side by side on loopback. Prints a Markdown table.

    scripts/interop.sh --run python3 scripts/compare_builds.py OLD NEW

Each round starts a network of each. The two take short turns, so that a busy moment hurts both.
A round gives one ratio for each measure, and the table has their median and their range. To see
the noise, name the same binary twice.
"""

import argparse
import json
import os
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from queue import Queue
from typing import Any

from stem import CircStatus
from stem.control import EventType
from stem.response.events import CircuitEvent

from testnet import ROLES, connect, curl, up

THROUGHPUT = "Download over three hops, MB/s"
RELAY_CPU = "CPU at the middle relay, s per GB"
BUILD_TIME = "Circuit build by the client's clock, ms"


class Subject:
    """One binary's running network, and the samples taken on it."""

    def __init__(self, network: dict[str, Any]) -> None:
        self.network = network
        self.pids: dict[str, int] = {node["name"]: node["pid"] for node in network["nodes"]}
        self.samples: dict[str, list[float]] = defaultdict(list)

    def time_circuits(self, count: int) -> None:
        events: Queue[CircuitEvent] = Queue()
        with connect(self.network["control"]) as controller:
            controller.add_event_listener(events.put, EventType.CIRC)
            for _ in range(count):
                circuit = controller.new_circuit(ROLES, purpose="controller")
                event = events.get(timeout=30)
                while event.id != circuit or event.status not in (
                    CircStatus.BUILT,
                    CircStatus.FAILED,
                ):
                    event = events.get(timeout=30)
                if event.status != CircStatus.BUILT:
                    raise RuntimeError(f"circuit {circuit} failed: {event.reason}")
                reports = json.loads(controller.get_info("pq/circuits"))
                (report,) = (report for report in reports if str(report["id"]) == circuit)
                self.samples[BUILD_TIME].append(report["build_us"] / 1000)
                controller.close_circuit(circuit)

    def time_download(self, megabytes: int) -> None:
        url = f"{self.network['origin']}/bytes/{megabytes * 10**6}"
        before = cpu_seconds(self.pids["middle"])
        seconds = float(curl(self.network["socks"], "-w", "%{time_total}", "-o", os.devnull, url))
        spent = cpu_seconds(self.pids["middle"]) - before
        self.samples[THROUGHPUT].append(megabytes / seconds)
        self.samples[RELAY_CPU].append(spent * 1000 / megabytes)

    def figures(self) -> dict[str, float]:
        medians = {name: statistics.median(values) for name, values in self.samples.items()}
        peaks = {f"Peak memory of the {name}, MB": peak_mb(pid) for name, pid in self.pids.items()}
        return medians | peaks


def cpu_seconds(pid: int) -> float:
    """By the process's CPU clock, since /proc counts in hundredths of a second."""
    # Linux's encoding of that clock's id, which clock_getcpuclockid(3) would give.
    return time.clock_gettime((~pid << 3) | 2)


def peak_mb(pid: int) -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 10**6


def run_round(binaries: Sequence[Path], args: argparse.Namespace) -> list[dict[str, float]]:
    """The figures of each binary, from new processes."""
    with ExitStack() as stack:
        flags = ("--suite", args.suite, "--build", args.build)
        subjects = [Subject(stack.enter_context(up(*flags, binary=it))) for it in binaries]
        for subject in subjects:
            # Opens the links and fills the buffers.
            subject.time_circuits(5)
            subject.time_download(args.megabytes)
            subject.samples.clear()
        for turn in range(args.turns):
            for subject in subjects if turn % 2 else reversed(subjects):
                subject.time_circuits(args.circuits)
                subject.time_download(args.megabytes)
        return [subject.figures() for subject in subjects]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--suite", default="hybrid")
    parser.add_argument("--build", default="telescoping")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--turns", type=int, default=6, help="in each round")
    parser.add_argument("--circuits", type=int, default=40, help="in each turn")
    parser.add_argument("--megabytes", type=int, default=100, help="in each turn")
    args = parser.parse_args()
    if min(args.rounds, args.turns, args.circuits, args.megabytes) < 1:
        parser.error("every count must be at least 1")

    rounds = [run_round([args.old.resolve(), args.new.resolve()], args) for _ in range(args.rounds)]

    print(f"| Median of {args.rounds} rounds | Old | New | New over old | Lowest | Highest |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in rounds[0][0]:
        old, new = (statistics.median(both[side][name] for both in rounds) for side in (0, 1))
        ratios = [second[name] / first[name] for first, second in rounds]
        spread = f"{statistics.median(ratios):.3f} | {min(ratios):.3f} | {max(ratios):.3f}"
        print(f"| {name} | {old:.2f} | {new:.2f} | {spread} |")


if __name__ == "__main__":
    main()
