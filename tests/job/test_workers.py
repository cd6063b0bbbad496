"""`interpolate` with several real workers, over loopback."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import clips
import pytest
from long_jobs_support import command, content, report_of, torchrun, wait_until, write_eventful

import slowmo

WORK = Path(".slowmo-out.mp4.work")
OPTIONS = ["-o", "out.mp4", "--factor=3", "--segment=10", "--json"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The input, and what one worker makes of it."""
    folder = tmp_path_factory.mktemp("alone")
    source = write_eventful(str(folder / "in.ts"))
    report = slowmo.interpolate(source, folder / "out.mp4", factor=3, segment=10)
    return source, (content(folder / "out.mp4"), report.cuts, report.repeats)


def check(printed, expected):
    report = report_of(printed)
    assert (content("out.mp4"), report["cuts"], report["repeats"]) == expected
    assert os.listdir() == ["out.mp4"]
    return report


def test_two_devices_give_what_one_does(cli, alone):
    source, expected = alone
    check(cli("interpolate", source, *OPTIONS, "--device=cpu,cpu").stdout, expected)


def test_two_dashes_keep_start_from_torchrun(here):
    clips.write_video("in.mp4", clips.pan(range(10), size=(32, 48)))
    job = ["-m", "--", "slowmo", "interpolate", "in.mp4", "--start", "0.2"]
    subprocess.run([*torchrun(), *job], check=True, capture_output=True)
    assert len(clips.read_video("in_2x.mp4")) == 10


def test_two_nodes_give_what_one_worker_does(here, alone):
    source, expected = alone
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = torchrun("--nnodes=2", "--nproc-per-node=1", "--rdzv-id=job", port=port)
    nodes = [
        subprocess.Popen(
            [*launcher, f"--rdzv-conf=is_host={host}", *command(source, *OPTIONS)[1:]],
            stdout=subprocess.PIPE,
        )
        for host in (1, 0)
    ]
    printed = b"".join(node.communicate(timeout=240)[0] for node in nodes)
    assert [node.returncode for node in nodes] == [0, 0]
    check(printed, expected)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the workers through /proc")
def test_torchrun_restarts_after_a_worker_is_killed(here, alone):
    source, expected = alone
    launcher = torchrun("--nproc-per-node=2", "--max-restarts=1")
    with subprocess.Popen(
        [*launcher, *command(source, *OPTIONS)[1:]], stdout=subprocess.PIPE
    ) as run:
        wait_until(lambda: any(WORK.glob("*.json")), run)
        workers = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        os.kill(int(workers[-1]), signal.SIGKILL)
        printed = run.communicate(timeout=240)[0]
    assert run.returncode == 0 and check(printed, expected)["resumed"] >= 10


@pytest.mark.parametrize(
    "options", [["--device=cpu,cuda:0"], ["--device=cpu,"], ["--segment=2"]], ids=" ".join
)
def test_wrong_usage(cli, alone, options):
    result = cli("interpolate", alone[0], *OPTIONS, *options, status=2)
    assert result.stderr.startswith(f"Error: {options[0].split('=')[0]}")
    assert result.stderr.count("\n") == 1 and os.listdir() == []
