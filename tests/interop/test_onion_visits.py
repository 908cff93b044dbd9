"""Our client at a stock service that admits only some, with stock tor's answers beside ours."""

import base64
import socket
from contextlib import ExitStack

import pytest

from onions import CLIENT_PUBLIC, CLIENT_SECRET, Hosting, add_client_key, hosting
from testnet import Node, curl, up

# The address of the key that the specification uses as an example, which nobody serves here.
UNPUBLISHED = "25njqamcweflpvkl73j4szahhihoc4xt3ktcgjnpaingr5yhkenl5sid.onion"
WRONG_SECRET = bytes(range(16, 48))


@pytest.fixture(scope="module")
def private_service(tmp_path_factory):
    root = tmp_path_factory.mktemp("visits")
    with ExitStack() as stack:
        ready = stack.enter_context(up("--relays", "6"))
        service = Hosting(root / "keys", ready["origin"])
        service.authorize(CLIENT_PUBLIC)
        host = Node(root, "host", "service", stock=True)
        stack.enter_context(hosting(host, ready["tor_lines"], [service]))()
        yield ready, service.address()


def socks_reply(port, host):
    with socket.create_connection(("127.0.0.1", port), 60) as connection:
        replies = connection.makefile("rb")
        connection.sendall(b"\5\1\0")
        assert replies.read(2) == b"\5\0"
        connection.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + b"\0\x50")
        return replies.read(2)[1]


@pytest.mark.parametrize("stock", [False, True], ids=["ours", "stock"])
def test_each_failure_has_tors_code_and_a_permanent_key_outlives_a_restart(
    private_service, tmp_path, stock
):
    (ready, onion), port = private_service, 19_050 + stock
    client, folder = Node(tmp_path, "client", "client", stock=stock), tmp_path / "auth"
    folder.mkdir(mode=0o700)
    lines = [*ready["tor_lines"], *([] if stock else ready["pq_lines"])]
    lines += [f"SocksPort {port} ExtendedErrors", f"ClientOnionAuthDir {folder}"]

    def add(*arguments):
        with client.controller() as controller:
            return add_client_key(controller, onion, *arguments)

    def ask(verb):
        with client.controller() as controller:
            return controller.msg(f"ONION_CLIENT_AUTH_{verb} {onion[:56]}")

    with client.running(lines):
        client.await_bootstrap()
        assert socks_reply(port, f"a{UNPUBLISHED[1:]}") == 0xF6
        assert socks_reply(port, UNPUBLISHED) == 0xF0
        assert socks_reply(port, onion) == 0xF4
        add(WRONG_SECRET)
        assert socks_reply(port, onion) == 0xF5
        assert add(CLIENT_SECRET, "Flags=Permanent") != "250"
        assert socks_reply(port, onion) == 0

    with client.running(lines):
        client.await_bootstrap()
        assert curl(client.socks, f"http://{onion}/").startswith("GET /bytes/N")
        key = base64.b64encode(CLIENT_SECRET).decode()
        assert f"x25519:{key} Flags=Permanent" in str(ask("VIEW"))
        assert ask("REMOVE").is_ok()
    assert list(folder.iterdir()) == []
