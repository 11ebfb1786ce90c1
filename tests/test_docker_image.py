import re
import tomllib

from tests.helpers import ROOT


def test_the_image_has_every_extra_that_a_live_monitor_can_use():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = re.search(r"/source\[(.*)\]", (ROOT / "docker/Dockerfile").read_text())[1]
    assert {*installed.split(",")} == extras.keys() - {"spark", "test", "dev"}
