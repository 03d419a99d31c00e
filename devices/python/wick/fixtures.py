"""Fixtures for pytest. Put `pytest_plugins = ["wick.fixtures"]` in conftest.py.

`@pytest.mark.wick(link="roce", seed=7)` gives a test's fabric its options.
"""

from collections.abc import Iterator
from typing import Any

import pytest

import wick


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "wick(**options): the options of the test's wick.Fabric")


def _without_violations(owner: wick.Handle) -> None:
    with owner:
        violations = [each.text for each in owner.take_reports() if each.kind == "violation"]
    assert not violations, "\n".join(["silicon would have punished this in silence:", *violations])


@pytest.fixture
def wick_device() -> Iterator[wick.Device]:
    """$WICK_DEVICE, or else an emulated adapter."""
    device = wick.open()
    yield device
    _without_violations(device)


@pytest.fixture
def wick_fabric(request: Any) -> Iterator[wick.Fabric]:
    """An empty fabric. The test fails if it leaves a violation among the reports."""
    options: dict[str, Any] = {}
    for marker in request.node.iter_markers("wick"):  # The nearest comes first.
        options = marker.kwargs | options
    fabric = wick.Fabric(**options)
    yield fabric
    _without_violations(fabric)


@pytest.fixture
def wick_pair(wick_fabric: wick.Fabric) -> tuple[wick.Endpoint, wick.Endpoint]:
    """Two endpoints of that fabric, connected over RC."""
    return wick_fabric.connected_pair()
