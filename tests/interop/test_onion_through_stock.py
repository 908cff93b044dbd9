"""Our service and our client, with stock authorities above them and stock relays between them."""

import json
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from onions import Hosting, hosting
from stock_log import warnings_about_us
from testnet import ROLES, Node, curl, exchange

# The network has relays of ours too. They may store a descriptor, but carry no connection.
ONLY_STOCK = f"ExcludeNodes {','.join(ROLES)}"
TWO_MB = 2_000_000


@dataclass
class Side:
    """A service, and a client of the same program."""

    host: Node
    onion: str
    client: Node


@pytest.fixture(scope="module")
def sides(stock_authorities):
    network, waits, found = stock_authorities, [], {}
    with ExitStack() as stack:
        for name, stock in (("ours", False), ("stock", True)):
            lines = [ONLY_STOCK, *([] if stock else ["PQRequire none"])]
            host = Node(network.root, f"{name}host", "service", stock=stock)
            service = Hosting(network.root / f"{name}-keys", network.origin)
            joining = [*network.lines, *([] if stock else network.pq_lines), *lines]
            waits.append(stack.enter_context(hosting(host, joining, [service])))
            client = stack.enter_context(network.client(*lines, stock=stock))
            found[name] = Side(host, service.address(), client)
        for wait in waits:
            wait()
        yield found


def joined_circuits(node, onion):
    circuits = json.loads(node.info("pq/circuits"))
    return [it for it in circuits if it.get("onion", {}).get("address") == onion]


def visit(network, client, host):
    exchange(client.socks, f"http://{host}", TWO_MB, network.root / "payload")


def test_our_two_ends_are_post_quantum_through_relays_that_are_not(stock_authorities, sides):
    ours = sides["ours"]
    visit(stock_authorities, ours.client, f"pq.{ours.onion}")
    near, far = (joined_circuits(node, ours.onion) for node in (ours.client, ours.host))
    assert {it["onion"]["protection"] for it in near} == {"pq-authenticated"}
    assert far
    hops = [hop for circuit in near + far for hop in circuit["hops"]]
    assert {hop["nickname"] for hop in hops} <= {it.name for it in stock_authorities.stock_nodes}
    assert not any(hop["pq"] for hop in hops)
    assert warnings_about_us(stock_authorities.stock_nodes) == []


def test_a_stock_client_reaches_our_service(stock_authorities, sides):
    client = sides["stock"].client
    visit(stock_authorities, client, sides["ours"].onion)
    assert warnings_about_us([client, *stock_authorities.stock_nodes]) == []


def test_our_client_reaches_a_stock_service_unless_it_demands_more(stock_authorities, sides):
    client, stock = sides["ours"].client, sides["stock"]
    visit(stock_authorities, client, stock.onion)
    assert {it["onion"]["protection"] for it in joined_circuits(client, stock.onion)} == {
        "classical"
    }
    with pytest.raises(RuntimeError, match="curl exited 97"):
        curl(client.socks, f"http://pq.{stock.onion}/")
    assert warnings_about_us([stock.host, *stock_authorities.stock_nodes]) == []
