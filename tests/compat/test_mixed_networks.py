"""Nodes of the last release and of this tree work in one network, in every role."""

import pytest

from networks import NEW, NODES, OLD, Network


@pytest.mark.parametrize("odd_one", NODES)
@pytest.mark.parametrize(
    ("one", "rest"), [(OLD, NEW), (NEW, OLD)], ids=["old_among_new", "new_among_old"]
)
def test_data_arrives_intact_by_either_build(tmp_path, origin, one, rest, odd_one):
    with Network(tmp_path, origin) as network:
        for name in NODES:
            network.start(one if name == odd_one else rest, name)
        network.await_directory()
        # Several windows' worth, so that flow control takes part.
        network.carry("telescoping", 3_000_000)
        network.carry("one-pass", 3_000_000)
