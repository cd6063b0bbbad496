import os

# Before torch loads: the clips are tiny, and threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from slowmo.cli.app import app

DATA = Path(os.environ.get("SLOWMO_DATA", Path(__file__).parents[2] / "shared" / "data"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no NVIDIA GPU")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Run in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(here):
    """Run the command line in this process and an empty folder, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def reference_data():
    """Real footage that can't be published; SLOWMO_DATA names its folder."""
    if not DATA.is_dir():
        pytest.skip("no reference footage")
    return DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where the footage is expected, a test that skips for lack of it has failed."""
    report = yield
    expected = "SLOWMO_DATA" in os.environ or DATA.parent.is_dir()
    if report.skipped and expected and "reference_data" in item.fixturenames:
        report.outcome, report.longrepr = "failed", f"skipped, though {DATA} should hold its data"
    return report
