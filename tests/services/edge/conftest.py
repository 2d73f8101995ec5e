import shutil

import pytest

from devices import agent, broker, controller  # noqa: F401
from first_release import old_code  # noqa: F401
from forewarn.plant import Plant
from notifications.test_webhooks import receiver  # noqa: F401
from plants import compressor_plant, night


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    plant = compressor_plant(tmp_path_factory.mktemp("plant"), 10)
    assert night(plant)["models"]["c1.leak"]["decision"] == "promoted"
    return plant


@pytest.fixture
def plant(released, tmp_path):
    """A compressor with a released model."""
    return Plant.open(shutil.copytree(released.root, tmp_path / "plant"))
