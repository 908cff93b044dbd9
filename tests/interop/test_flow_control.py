"""What a stock exit sends in good faith never passes for a signal, which would cost the circuit."""

import socket
import struct
import threading
import time
from contextlib import ExitStack

import pytest

from testnet import streams_on

UPLOAD = 20_000_000


def request(socks, port):
    """Asks for a stream to this port on loopback, and does not wait for the answer."""
    host, proxy_port = socks.rsplit(":", 1)
    stream = socket.create_connection((host, int(proxy_port)), 60)
    stream.sendall(b"\5\1\0")
    stream.recv(2, socket.MSG_WAITALL)
    stream.sendall(b"\5\1\0\1" + socket.inet_aton("127.0.0.1") + struct.pack(">H", port))
    return stream


def connect(socks, port):
    stream = request(socks, port)
    assert stream.recv(10, socket.MSG_WAITALL)[1] == 0
    return stream


@pytest.fixture
def socks(our_authority):
    """A SOCKS port whose streams all take one circuit to a stock exit, which must outlive the test."""
    with ExitStack() as stack:
        node = stack.enter_context(our_authority.client("PQRequire none"))
        controller = stack.enter_context(node.controller())
        path = ["guard", "middle", "torexit"]
        circuit = controller.new_circuit(path, purpose="controller", await_build=True, timeout=30)
        stack.enter_context(streams_on(controller, circuit))
        yield node.socks
        our_authority.exchange(node.socks, 1000)
        assert controller.get_circuit(circuit).status == "BUILT"


def test_cells_that_cross_the_end_of_a_stream(our_authority, socks):
    port = int(our_authority.origin.rsplit(":", 1)[1])
    for length in [1, 100_000, 50_000_000] * 10:
        request(socks, port).close()
        with connect(socks, port) as stream:
            stream.sendall(f"GET /bytes/{length} HTTP/1.0\r\n\r\n".encode())
            assert stream.recv(1)


def test_pauses_and_rate_advice_for_a_slow_server(socks):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
        with connect(socks, server.getsockname()[1]) as stream, server.accept()[0] as far_end:
            far_end.settimeout(60)
            upload = threading.Thread(target=stream.sendall, args=[bytes(UPLOAD)])
            upload.start()
            for megabyte in range(UPLOAD // 1_000_000):
                # An uneven pace makes the exit pause the stream, and change its advice.
                time.sleep(0.1 * (megabyte % 4))
                left = 1_000_000
                while left:
                    chunk = far_end.recv(left)
                    assert chunk
                    left -= len(chunk)
            upload.join()
