"""A network whose files the last release wrote, with each node run by either binary."""

import json
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from stem import SocketError
from stem.connection import AuthenticationFailure

from testnet import ROLES, connect, exchange, pqntor, process, run, streams_on, up, wait_until

OLD, NEW = os.environ["PQNTOR_OLD"], pqntor()
NODES = ("authority", *ROLES, "client")


def printed_json(binary, *arguments):
    return json.loads(run(binary, *arguments, "--json"))


class Network(ExitStack):
    """No node runs at first. Leaving the `with` block stops those that were started."""

    def __init__(self, folder, origin, *flags):
        super().__init__()
        with up("--dir", folder, *flags, binary=OLD) as ready:
            self.nodes = {node["name"]: node for node in ready["nodes"]}
        self.folder, self.origin, self.socks = folder, origin, ready["socks"]
        self._running = {}
        self.forget_directory()

    def forget_directory(self):
        """Makes the descriptors and the consensus travel between the nodes when they next start."""
        for name in self.nodes:
            self.file(name, "cached-directory").unlink(missing_ok=True)

    def file(self, name, path):
        return Path(self.nodes[name]["torrc"]).parent / path

    def start(self, binary, *names):
        for name in names:
            stack = self._running[name] = self.enter_context(ExitStack())
            log = stack.enter_context(self.file(name, "log").open("ab"))
            argv = [binary, "node", "-f", self.nodes[name]["torrc"]]
            stack.enter_context(process(argv, stdout=log, stderr=log))
            self.await_info(name, "version", "")

    def stop(self, *names):
        for name in names:
            self._running.pop(name).close()

    def controller(self, name):
        return connect(self.nodes[name]["control"])

    def info(self, name, key):
        with self.controller(name) as controller:
            return controller.get_info(key)

    def await_info(self, name, key, words):
        def says_so():
            with suppress(SocketError, AuthenticationFailure):
                return words in self.info(name, key)

        wait_until(f"{words!r} in {key}; see {self.file(name, 'log')}", says_so)

    def await_directory(self):
        """Waits until every running node knows every relay."""
        for name in self._running:
            for relay in self.nodes.keys() - {"client"}:
                self.await_info(name, "ns/all", f"r {relay} ")
            self.await_info(name, "status/enough-dir-info", "1")

    def carry(self, build, length=100_000):
        """Moves data both ways on a new circuit through guard, middle and exit."""
        with self.controller("client") as controller:
            controller.set_conf("PQBuild", build)
            circuit = controller.new_circuit(ROLES, "controller", await_build=True, timeout=30)
            reports = json.loads(controller.get_info("pq/circuits"))
            (hops,) = (report["hops"] for report in reports if str(report["id"]) == circuit)
            built = [(hop["nickname"], hop["suite"], hop["carriage"]) for hop in hops]
            assert built == [(role, "hybrid", build) for role in ROLES]
            with streams_on(controller, circuit):
                exchange(self.socks, self.origin, length, self.folder / "payload")
