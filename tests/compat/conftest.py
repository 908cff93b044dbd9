import pytest

from networks import OLD
from testnet import up


@pytest.fixture(scope="session")
def origin():
    """A test server that outlives each test's nodes."""
    with up(binary=OLD) as ready:
        yield ready["origin"]
