"""Every mix of stock and our relays, with either client, under either kind of authority."""

import itertools
import json

import pytest

from stock_log import warnings_about_us
from testnet import ROLES, streams_on

TEN_MB = 10_000_000
PATHS = [
    [prefix + role for prefix, role in zip(prefixes, ROLES, strict=True)]
    for prefixes in itertools.product(("", "tor"), repeat=3)
]


@pytest.fixture(scope="module", params=["pqntor", "tor"])
def client(request, network):
    stock = request.param == "tor"
    with (
        network.client(*([] if stock else ["PQRequire none"]), stock=stock) as node,
        node.controller() as controller,
    ):
        yield node, controller


def expected_hops(path):
    """Our relays are post-quantum wherever they stand; behind a stock one, by the upgrade."""
    for before, name in itertools.pairwise(["client", *path]):
        if name.startswith("tor"):
            yield name, "ntor", False, "telescoping"
        else:
            yield name, "hybrid", True, "upgrade" if before.startswith("tor") else "telescoping"


@pytest.mark.parametrize("path", PATHS, ids="-".join)
def test_ten_megabytes_arrive_intact_each_way(network, client, path):
    node, controller = client
    circuit = controller.new_circuit(path, purpose="controller", await_build=True, timeout=30)
    if not node.stock:
        reports = json.loads(controller.get_info("pq/circuits"))
        (hops,) = (report["hops"] for report in reports if str(report["id"]) == circuit)
        built = [(hop["nickname"], hop["suite"], hop["pq"], hop["carriage"]) for hop in hops]
        assert built == list(expected_hops(path))

    with streams_on(controller, circuit) as events:
        network.exchange(node.socks, TEN_MB)
    carried = [event.circ_id for event in events if event.status == "SUCCEEDED"]
    assert carried.count(circuit) == 2
    controller.close_circuit(circuit)
    assert warnings_about_us(it for it in [node, *network.stock_nodes] if it.stock) == []
