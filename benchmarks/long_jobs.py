"""Measures long jobs through the real command: kills, two workers, half an hour, and the join.

python benchmarks/long_jobs.py kills|workers|half-hour|stages
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from slowmo.job.plan import make_plan
from slowmo.job.store import digest_of, folder_for
from slowmo.media.inputs import open_clip
from slowmo.media.tracks.muxing import TrackOptions
from slowmo.media.write.destination import Destination
from slowmo.media.write.segment import append_segment, open_segment
from slowmo.media.writers import open_writer
from slowmo.render.options import Options

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import clips
import long_jobs_support as support


def seconds_for(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - began


def kills(arguments: argparse.Namespace) -> None:
    """Each kill falls at a random moment between the start of work and the end of the join."""
    output = Path("out.mkv")
    for name in arguments.inputs:
        support.write_eventful(name)
        chance = random.Random(name)
        command = support.command(name, "-o", output, "--lossless", "--factor=4", "--segment=16")

        def started(command: list[str] = command) -> subprocess.Popen:
            output.unlink(missing_ok=True)
            process = subprocess.Popen([*command, "--quiet"])
            support.wait_until(folder_for(output).exists, process)
            return process

        with started(command[:-1]) as process:
            began = time.perf_counter()
            support.wait_until(output.exists, process)
            working = time.perf_counter() - began
        expected, kept = support.content(output), []
        while len(kept) < arguments.count:
            with started() as process:
                time.sleep(chance.uniform(0, working))
                process.kill()
            if output.exists():  # It had finished, so that was no kill.
                continue
            report = support.report_of(subprocess.check_output([*command, "--quiet", "--json"]))
            assert support.content(output) == expected and not folder_for(output).exists()
            kept.append(report["resumed"])
        print(f"{name}: {len(kept)} kills, all the same; of {report['frames']} frames, kept {kept}")


def workers(arguments: argparse.Namespace) -> None:
    places = (3 * n for n in range(arguments.frames))
    clips.write_video("in.mp4", [clips.pan([x], size=(180, 320))[0] for x in places])
    command = support.command("in.mp4", "--factor=4", "--quiet", "-o")
    one = seconds_for([*command, "one.mp4"])
    print(f"one worker: {one:.1f} s", flush=True)
    for way in arguments.ways:
        launch = [*command, f"{way}.mp4", "--device=cpu,cpu"]
        if way == "torchrun":
            launch = [*support.torchrun("--nproc-per-node=2"), *command[1:], f"{way}.mp4"]
        two = seconds_for(launch)
        same = support.content(f"{way}.mp4") == support.content("one.mp4")
        print(f"{way}: {two:.1f} s, {one / two:.2f} times as fast; same frames: {same}", flush=True)


def resident_megabytes(process: subprocess.Popen) -> float:
    return (
        int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        * resource.getpagesize()
        / 1e6
    )


def half_hour(arguments: argparse.Namespace) -> None:
    """A cut and a beep coincide near the end, and must still do so after slowing down."""
    rate, slowness, size = Fraction(arguments.fps), Fraction(5, 4), (32, 32)
    count = round(1800 * rate)
    mark = count - round(2 * rate)
    shots = [cycle(clips.pan(range(512), seed, size)) for seed in (0, 2)]
    pictures = [picture // 2 for picture in islice(shots[0], mark)]
    pictures += [picture // 2 + 128 for picture in islice(shots[1], count - mark)]
    clips.SAMPLE_RATE = 8000
    sound = clips.beeps(1800, [float(mark / rate) - 0.02])
    clips.write_video("in.mp4", pictures, rate, sound={"eng": sound})
    command = support.command("in.mp4", "-o", "out.mp4", "--factor=2", f"--slow={slowness}", "-q")
    memory = []
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            joining = any(folder_for(Path("out.mp4")).glob("*/new"))
            memory.append((joining, resident_megabytes(process)))
            time.sleep(0.25)
    making, joining = ([size for late, size in memory if late == stage] for stage in (False, True))
    print(f"{count} frames in; {len(making) / 4:.0f} s making and {len(joining) / 4:.0f} s joining")
    print("most MB in each fifth:", [round(max(part)) for part in np.array_split(making, 5)])
    print(f"most MB in the join: {max(joining, default=0):.0f}")
    with clips.opened("out.mp4") as container:
        frames = container.decode(video=0)
        cut = next(frame.time for frame in frames if frame.to_ndarray(format="gray").mean() > 128)
    (beep,) = clips.beep_times("out.mp4")
    print(f"due at {float(mark / rate * slowness):.3f} s: cut {cut:.3f} s, beep {beep:.3f} s")


def stages(arguments: argparse.Namespace) -> None:
    """Processor time for the steps that more workers don't shorten, from a warm file cache."""
    source, repeats = Path(arguments.clip), 40

    def timed(work) -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    with open_clip(source) as clip:
        plan = make_plan(clip, Options.parse(), Destination.parse("out.mp4"))
        stored = (clip.info, plan.encoding, plan.schedule.rate)
        with open_segment(Path("part"), *stored) as writer:
            for frame in islice(clip, 48):
                writer.write(frame)
    frames, megabytes = writer.count * repeats, Path("part").stat().st_size * repeats / 1e6

    def join() -> None:
        with open_writer(Path("out.mp4"), *stored) as output:
            for _ in range(repeats):
                append_segment(Path("part"), output, clip.info)

    def scan() -> None:
        with open_clip("out.mp4"):
            pass

    print(f"{clip.info.width}x{clip.info.height}: {frames} frames, {megabytes:.0f} MB")
    for name, work in (
        ("join", join),
        ("scan", scan),
        ("hash", lambda: digest_of(Path("out.mp4"))),
    ):
        seconds = timed(work)
        print(f"{name}: {1000 * seconds / frames:.3f} ms a frame, {megabytes / seconds:.0f} MB/s")

    clips.write_video("sound.mp4", clips.pan([0]) * 20, 1, sound={"eng": clips.tone(20)})

    def sound(slow: int) -> None:
        with open_clip("sound.mp4") as clip:
            plan = make_plan(clip, Options.parse(slow=slow), Destination.parse("sound.mp4"))
            track_options = TrackOptions(clip, plan.schedule)
            with open_writer(Path("s.mp4"), clip.info, plan.encoding, Fraction(1), track_options):
                pass

    for name, slow in (("copied", 1), ("stretched", 2)):
        seconds = timed(lambda slow=slow: sound(slow))
        print(f"mono sound, {name}: {20 * slow / seconds:.0f} output seconds a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measures = parser.add_subparsers(required=True)

    def measure(function):
        subparser = measures.add_parser(function.__name__.replace("_", "-"))
        subparser.set_defaults(function=function)
        return subparser.add_argument

    option = measure(kills)
    option("--inputs", nargs="+", default=support.INPUTS, choices=support.INPUTS)
    option("--count", type=int, default=5, help="kills for each input")
    option = measure(workers)
    option("--frames", type=int, default=400)
    option("--ways", nargs="+", default=["devices", "torchrun"], choices=["devices", "torchrun"])
    measure(half_hour)("--fps", default="2")
    measure(stages)("clip", type=os.path.abspath)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        arguments.function(arguments)


if __name__ == "__main__":
    main()
