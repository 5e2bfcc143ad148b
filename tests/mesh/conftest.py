"""Real probes, a real exporter and real iperf3, on shaped links."""

import pytest

from lab.mesh import Mesh


@pytest.fixture
def start_mesh(network, tmp_path):
    yield lambda *options, **more: Mesh(network, tmp_path, *options, **more)
    for log in tmp_path.glob("*.log"):
        assert "Traceback" not in log.read_text(), log.read_text()
