"""The built wheel works on its own, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import clips
import numpy as np

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_with_its_own_weights(here):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", here]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(here.glob("*.whl"))) as wheel:
        wheel.extractall("site")
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"slowmo"}
    script = "import slowmo.cli.app as app; print(app.__file__, flush=True); app.main()"
    environment = os.environ | {"PYTHONPATH": str(here / "site")}
    used = subprocess.check_output(
        [sys.executable, "-c", script, "demo"], env=environment, text=True
    )
    assert used.startswith(str(here / "site"))

    before, after = np.split(clips.read_video("slowmo_demo.mp4", "gray")[:, 40:], 2, axis=2)
    assert len(before) == 192
    steps = [[clips.error(side[n], side[n + 1]) for n in range(40, 56)] for side in (before, after)]
    assert max(steps[0]) > 10 * np.median(steps[0])
    assert max(steps[1]) < 2 * min(steps[1])
