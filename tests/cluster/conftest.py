"""Real kubelets, running images built from the real Dockerfile."""

import pytest

from lab import images, programs
from lab.requirements import require_programs


@pytest.fixture(scope="session")
def image_store(namespaces, tmp_path_factory):
    require_programs(*programs.CONTROL_PLANE, *programs.NODES, *programs.IMAGES)
    with images.image_store(tmp_path_factory.mktemp("images")) as store:
        yield store
