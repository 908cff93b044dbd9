"""Onion services for the tests, which either program can host."""

import base64
import json
from collections import Counter
from contextlib import contextmanager

from stem import HSDescAction
from stem.control import EventType

from testnet import wait_until

# An X25519 key pair.
CLIENT_SECRET = bytes(range(8, 40))
CLIENT_PUBLIC = "NK3RDARCJ3R2R3XRUWINYRY23ZW2XBX553YDRED4XINHE7KCOBHQ"


class Hosting:
    """A service's folder, and the torrc lines that offer the test server on its port 80."""

    def __init__(self, folder, origin):
        self.folder = folder
        target = origin.removeprefix("http://")
        self.lines = [f"HiddenServiceDir {folder}", f"HiddenServicePort 80 {target}"]

    def authorize(self, public_key):
        self.folder.mkdir(mode=0o700)
        (self.folder / "authorized_clients").mkdir(mode=0o700)
        (self.folder / "authorized_clients/one.auth").write_text(
            f"descriptor:x25519:{public_key}\n"
        )

    def address(self):
        file = self.folder / "hostname"
        wait_until(f"{file}", lambda: file.exists() and file.read_text().endswith("\n"), 30)
        return file.read_text().strip()


@contextmanager
def hosting(node, lines, services):
    """Runs the node, and gives a function that waits until the services can be visited."""
    lines = [*lines, *(line for service in services for line in service.lines)]
    if not node.stock:

        def are_published():
            reports = json.loads(node.info("pq/services") or "[]")
            return sum(report["published"] for report in reports) == len(services)

        with node.running(lines):
            yield lambda: wait_until(f"the descriptors; see {node.log}", are_published)
        return

    # By address, the uploads that have begun and those that have succeeded.
    begun, done = Counter(), Counter()

    def note(event):
        if event.action == HSDescAction.UPLOAD:
            begun[event.address] += 1
        elif event.action == HSDescAction.UPLOADED:
            done[event.address] += 1

    def are_uploaded():
        return len(begun) == len(services) and begun == done

    # Tor stays off the network until the test listens, so that no event is missed.
    with node.running([*lines, "DisableNetwork 1"]):
        wait_until(f"{node.name}'s control port", lambda: node.info("version"))
        with node.controller() as controller:
            controller.add_event_listener(note, EventType.HS_DESC)
            controller.set_conf("DisableNetwork", "0")
            yield lambda: wait_until(f"the uploads; see {node.log}", are_uploaded)


def add_client_key(controller, onion, secret=CLIENT_SECRET, *flags):
    """Returns the reply's code, of which there are three that mean success."""
    key = base64.b64encode(secret).decode()
    command = " ".join([f"ONION_CLIENT_AUTH_ADD {onion[:56]} x25519:{key}", *flags])
    code = controller.msg(command).content()[0][0]
    assert code in ("250", "251", "252")
    return code
