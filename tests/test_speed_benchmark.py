"""Checks that the benchmark runs and adds up. Nothing here depends on how fast anything is."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "speed.py"
SMALL = ["--sizes", "360p", "--factors", "2", "--seconds", "0", "--quality", "fast"]


def figures(tmp_path, *arguments, **environment):
    saved = tmp_path / "figures.json"
    command = [sys.executable, SCRIPT, *SMALL, "--json", saved, *arguments]
    printed = subprocess.check_output(command, env=os.environ | environment, text=True)
    found = {figure["row"]: figure["value"] for figure in json.loads(saved.read_text())["figures"]}
    assert all(f"| {row} |" in printed for row in found)
    return found


def test_the_model_rows_need_no_av(tmp_path):
    (tmp_path / "av.py").write_text("raise ImportError")
    found = figures(tmp_path, "--rows", "model", "--peers", PYTHONPATH=str(tmp_path))
    assert list(found) == ["slowmo, model alone"]


@pytest.mark.skipif(sys.platform == "win32", reason="peak memory is read through `resource`")
def test_the_command_is_reported_per_new_frame_and_against_the_floor(tmp_path):
    found = figures(tmp_path, "--rows", "floor", "--peers", "--frames", "2")
    command, floor = "slowmo, whole command", "decode and encode alone"
    assert found[command] == pytest.approx(found["seconds"] * 1000 / 2)
    assert found[f"{command} / {floor}"] == pytest.approx(found[command] / found[floor])
    assert found["peak memory, MB"] > 50
