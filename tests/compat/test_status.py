"""This tree's `status`, asked about a node of the last release."""

import os
import signal

from networks import NEW, OLD, printed_json
from testnet import up, wait_until


def test_status_tells_whether_a_client_of_the_last_release_is_usable():
    with up(binary=OLD) as ready:

        def status():
            return printed_json(NEW, "status", "--control", ready["control"])

        assert status()["usable"] is True
        (guard,) = (node for node in ready["nodes"] if node["name"] == "guard")
        os.kill(guard["pid"], signal.SIGKILL)
        wait_until("the status to change", lambda: status()["usable"] is False, 10)
        assert status()["reason"]
