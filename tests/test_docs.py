"""Every snippet in the docs is tested, and every link resolves.

A fenced `sh` or `python` block needs no mark: it is found, and run in a folder that holds the
tiny `INPUTS` that it names. It must write a file, print or, in Python, make `frames`. Training
stops after one step. `recipes.py` checks what the recipes write. These commands can't run as
written, and get the nearest test:

- `--device cuda:N` runs on as many CPU workers.
- `torchrun` has its own options parsed, and its slowmo command runs as one worker.
- `ffmpeg` at the ends of a pipe is replaced by a file going in or one coming out.
- `slowmo play` has a player that writes its stream to a file.
- A `vpy` block is a script for mpv, and is given a `video_in` where VapourSynth is installed.
- `python benchmarks/NAME.py` runs until its arguments have parsed, or whole if it has no parser.
- `pip install` and `pytest` are checked against pyproject.toml.

Any other command, and any other kind of block but `text`, fails.
"""

import argparse
import functools
import glob
import io
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import recipes
import rendered
import tifffile
import torch
from clips import frame_times, pan, read_audio, tone, write_images, write_video
from players import RECORDER
from torch.distributed.run import get_args_parser

import slowmo
from slowmo.model.third_party.load import _rife_names
from slowmo.model.third_party.rife import Rife

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "weights/README.md", *sorted(ROOT.glob("docs/*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SIZE = (32, 48)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


SNIPPETS = [
    pytest.param(language, code, id=f"{page_name(page)}:{number}")
    for page in PAGES
    for number, (language, code) in enumerate(BLOCK.findall(page.read_text()), 1)
    if language != "text"
]


def video(path):
    """Over two seconds long, for the snippets that name a time."""
    write_video(path, pan(range(0, 18, 2), size=SIZE), 4, sound={"eng": tone(2.25)})


def videos(path):
    path.mkdir()
    write_video(path / "pan.mp4", pan(range(0, 24, 2), size=SIZE))


@functools.cache
def scene():
    return rendered.render("crossing", 8, (96, 160))


def travelling_camera(path):
    frames = rendered.save(scene(), Path("rendered")) / "frames"
    slowmo.interpolate(frames, path, factor=1, crf=5)


def triplet(*names):
    def write(path):
        path.mkdir()
        write_images(path / "one", pan(range(3), size=SIZE), [f"{name}.png" for name in names])

    return write


def stack(path):
    pages = np.array(pan([0, 2, 4], size=SIZE), "uint16")[..., 0] * 16
    tifffile.imwrite(path, pages, photometric="minisblack")


def rife(path):
    state = Rife().state_dict()
    torch.save({f"module.{theirs}": state[ours] for ours, theirs in _rife_names()}, path)


INPUTS = {
    **dict.fromkeys(["in.mp4", "film.mkv"], video),
    **dict.fromkeys(["clips/", "val/"], videos),
    "*.mov": lambda _: [video(Path(name)) for name in ("a.mov", "b.mov")],
    "clip.mp4": travelling_camera,
    "frames/": lambda path: write_images(path, pan([0, 2, 4], size=SIZE)),
    "stack.tif": stack,
    "flownet.pkl": rife,
    "kitti/": lambda path: rendered.save(scene(), path),
    "ucf101/": triplet("frame_00", "frame_01_gt", "frame_02"),
    "middlebury/": triplet("frame10", "frame10i11", "frame11"),
    **recipes.INPUTS,
}


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    def cap(name, only_with=None, **limits):
        home = import_module(slowmo._HOMES[name])
        real = getattr(home, name)

        def capped(*arguments, **options):
            learns = only_with is None or options.get(only_with)
            return real(*arguments, **options | (limits if learns else {}))

        monkeypatch.setattr(home, name, capped)

    cap("train", minutes=None, steps=1, batch=2, crop=32)
    cap("adapt", minutes=None, steps=1)
    cap("motion", only_with="depth", minutes=None, steps=1)
    cap("bench", minutes=0.001)


@pytest.fixture(autouse=True)
def recording_player(monkeypatch):
    monkeypatch.setattr("slowmo.job.playback.play.player_command", lambda *_: RECORDER)


def files():
    return {path for path in Path().rglob("*") if path.is_file() and path.stat().st_size}


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        for command in line.split("&&"):
            if words := shlex.split(command, comments=True):
                yield [name for word in words for name in sorted(glob.glob(word)) or [word]]


def run_slowmo(words, cli):
    before = files()
    words, redirect = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    result = cli(*(re.sub(r"cuda(:\d+)?", "cpu", word) for word in words))
    if redirect:
        Path(redirect).write_text(result.stdout)
    assert files() - before or (words[0] in ("bench", "doctor") and result.stdout)


def run_as_one_worker(words, cli):
    launch = get_args_parser().parse_args(words)
    assert launch.module and launch.training_script == "slowmo"
    run_slowmo(launch.training_script_args, cli)


def run_between_pipes(words):
    _, ours, _ = shlex.join(words).split(" '|' ")
    write_video("piped.y4m", pan([0, 2], size=SIZE), codec="rawvideo")
    with open("piped.y4m", "rb") as source, open("result.y4m", "wb") as result:
        command = [sys.executable, "-m", *shlex.split(ours)]
        subprocess.run(command, stdin=source, stdout=result, check=True, timeout=120)
    assert len(frame_times("result.y4m")) > 2


def run_into_pipe(words, cli):
    Path("result.mkv").write_bytes(cli(*words).stdout_bytes)
    assert len(frame_times("result.mkv")) > 2 and len(read_audio("result.mkv")[0])


class Parsed(BaseException):
    """A benchmark has accepted its arguments."""


def start_benchmark(words, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(*arguments):
        raise Parsed(parse(*arguments))

    output = io.TextIOWrapper(io.BytesIO())
    with monkeypatch.context() as patch, redirect_stdout(output):
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        patch.setattr(sys, "argv", words[: words.index(">")] if ">" in words else words)
        try:
            runpy.run_path(str(ROOT / words[0]), run_name="__main__")
        except Parsed:
            return
    assert output.buffer.getvalue()


def check_install(words):
    project = PROJECT["project"]
    known = {".", *(f".[{extra}]" for extra in project["optional-dependencies"])}
    known |= {dependency.split(">=")[0] for dependency in project["dependencies"]}
    parser = argparse.ArgumentParser()
    parser.add_argument("-e", action="store_true")
    parser.add_argument("--index-url")
    parser.add_argument("target", choices=known)
    parser.parse_args(words)


def run_shell(code, cli, monkeypatch):
    for command in commands(code):
        match command:
            case ["slowmo", "play", *words]:
                run_slowmo(["play", *words], cli)
                Path("out.mkv").unlink()
            case ["slowmo", *words] if "|" in words:
                run_into_pipe(words[: words.index("|")], cli)
            case ["slowmo", *words]:
                run_slowmo(words, cli)
            case ["torchrun", *words]:
                run_as_one_worker(words, cli)
            case ["ffmpeg", *_]:
                run_between_pipes(command)
            case ["python", script, *words] if script.startswith("benchmarks/"):
                start_benchmark([script, *words], monkeypatch)
            case ["pip", "install", *words]:
                check_install(words)
            case ["pytest"]:
                assert "pytest" in PROJECT["project"]["optional-dependencies"]["test"]
            case _:
                pytest.fail(f"There is no way to test: {shlex.join(command)}")


def run_python(code):
    frame0, frame1 = pan([0, 2], size=SIZE)
    names, before = {"slowmo": slowmo, "frame0": frame0, "frame1": frame1}, files()
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    assert files() - before or printed.getvalue() or len(names["frames"])


def run_vapoursynth(code):
    vs = pytest.importorskip("vapoursynth")
    video_in = vs.core.std.BlankClip(width=SIZE[1], height=SIZE[0], length=4)
    exec(code, {"video_in": video_in})
    assert len(list(vs.get_output().clip.frames())) > len(video_in)


@pytest.mark.parametrize(("language", "code"), SNIPPETS)
def test_snippet(language, code, cli, monkeypatch):
    assert language in ("sh", "python", "vpy")
    for name, write in INPUTS.items():
        if re.search(rf"(?<![\w.]){re.escape(name)}", code):
            write(Path(name))
    if language == "sh":
        run_shell(code, cli, monkeypatch)
    elif language == "vpy":
        run_vapoursynth(code)
    else:
        run_python(code)
    for words, check in recipes.CHECKS.items():
        if words in code:
            check()


def test_every_check_has_its_recipe():
    page = (ROOT / "docs/tasks.md").read_text()
    assert [words for words in recipes.CHECKS if words not in page] == []


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_no_block_is_missed_and_links_resolve(page):
    assert "```" not in prose(page)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page_name(page)})" not in prose(PAGES[0])] == []


def test_the_python_names_exist():
    names = re.findall(r"`(slowmo(?:\.\w+)+)", prose(ROOT / "docs/python.md"))
    assert names and all(pkgutil.resolve_name(name) for name in names)


def test_the_files_that_the_docs_name_exist():
    names = {name for page in PAGES for name in re.findall(r"`([\w/]+\.py)`", prose(page))}
    homes = ROOT, ROOT / "slowmo", ROOT / "slowmo/model"
    assert [name for name in names if not any((home / name).exists() for home in homes)] == []
