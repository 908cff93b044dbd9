"""The check of stock tor's logs passes over its own affairs, and catches a peer's faults."""

import http.client
import socket
import ssl

import pytest

from stock_log import is_about_us, warnings_about_us
from testnet import AUTHORITY_LINES, HOST, Node, wait_until


@pytest.mark.parametrize(
    "line",
    [
        "[warn] {NET} We just marked ourself as down. Are your external addresses reachable?",
        "[warn] {DIR} Unable to store signatures posted by 127.0.0.1:40000: Mismatched digest.",
        "[warn] {DIR} Failed to post consensus vote upload to 127.0.0.1:10003.",
        '[warn] {DIRSERV} Rejected vote from 127.0.0.1:40000 ("Bad valid-after time").',
        "[warn] {DIR} Not enough info to publish pending microdesc consensus",
    ],
)
def test_only_an_authority_is_excused_its_races(line):
    assert [is_about_us(role, line) for role in ("authority", "exit", "client")] == [
        False, True, True,
    ]  # fmt: skip


@pytest.mark.parametrize(
    "line",
    [
        "[warn] {DIRSERV} Request too large from 127.0.0.1:40000 to DirPort. Closing.",
        "[warn] {DIR} We generated a microdescriptor we couldn't parse.",
        "[warn] {DIR} Couldn't parse ns consensus we generated!",
        '[warn] {DIRSERV} Rejected vote from 127.0.0.1:40000 ("Unable to parse vote").',
        "[warn] {GENERAL} Couldn't parse a line: We just marked ourself as down",
        "[err] {NET} Words that no release of tor has used yet",
    ],
)
def test_a_line_that_is_not_named_counts_in_any_domain(line):
    assert is_about_us("authority", line)


def test_a_faulty_cell_and_a_faulty_descriptor_are_caught_at_an_authority(tmp_path):
    node = Node(tmp_path, "auth", "authority", stock=True)

    def await_warning(words):
        wait_until(words, lambda: any(words in line for line in warnings_about_us([node])), 20)

    with node.running([node.authority_line(), f"DirPort {node.dir_address}", *AUTHORITY_LINES]):
        wait_until("its descriptor", lambda: node.info(f"desc/id/{node.fingerprint}"))
        assert warnings_about_us([node]) == []

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        address = (HOST, int(node.or_address.split(":")[1]))
        with tls.wrap_socket(socket.create_connection(address, timeout=20)) as link:
            link.sendall(b"\0\0\x07\0\x01\x05")
            await_warning("VERSION cell with odd payload length")

        upload = http.client.HTTPConnection(node.dir_address, timeout=20)
        signature = "-----BEGIN SIGNATURE-----\nAAAA\n-----END SIGNATURE-----\n"
        upload.request("POST", "/tor/", f"router ours\nproto Link=5\nrouter-signature\n{signature}")
        await_warning("descriptor")
        upload.close()
