"""The output's name and container when the user gives none."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slowmo.errors import SlowmoError, UsageError
from slowmo.job.plan import Plan, is_measured, make_plan
from slowmo.media.clip import Clip
from slowmo.media.read.images import ImageFiles
from slowmo.media.write.destination import ENDINGS, Destination
from slowmo.paths import Location, user_path
from slowmo.render.options import Options


def format_ending(name: str) -> str:
    """The ending that `--format` names, with or without its dot. `png` is a folder of images."""
    bare = name.lower().removeprefix(".")
    ending = "/" if bare in ("png", "/") else f".{bare}"
    if ending not in (*ENDINGS, "/"):
        known = ", ".join(ending[1:] for ending in ENDINGS)
        raise UsageError(f"--format takes one of {known}, not '{name}'.")
    return ending


def _endings(source: Path, clip: Clip) -> list[str]:
    """In order of preference: the input's own, then those that hold what it has."""
    form = clip.info.form
    beyond_mp4 = form.alpha or form.bits > 12
    ending = source.suffix.lower()
    if source.is_dir() or len(clip.files) > 1:
        own = ["/"] if beyond_mp4 or is_measured(clip) else []
    elif clip.info.stack and ending not in ENDINGS:
        own = [".tif"]
    elif isinstance(clip, ImageFiles):  # A still's ending would make it an animation.
        own = []
    else:
        own = [ending] if ending in ENDINGS else []
    return [*own, *[".mkv"] * beyond_mp4, ".mp4", ".mov", ".mkv"]


def source_stem(output: Path) -> str | None:
    """The stem of the input whose default output this would be."""
    match = re.fullmatch(r"(.+)_(?:ramp|[\d.e+-]+(?:x|fps))((?i:\.ome)?)", output.stem)
    return match and match[1] + match[2]


def _label(plan: Plan) -> str:
    rate, time_map = plan.schedule.rate, plan.schedule.time_map
    if time_map.least_slowness != time_map.most_slowness:
        return "ramp"
    multiple = rate * time_map.most_slowness / plan.clip.rate
    return f"{float(multiple):g}x" if (multiple * 100).denominator == 1 else f"{float(rate):.5g}fps"


def default_plan(clip: Clip, options: Options, source: Path, folder: Location | None) -> Plan:
    """To a name such as `in_8x.mkv`, in `folder` or beside the input."""
    source = source.resolve() if source.name in ("", "..") else source
    stem = source.name if source.is_dir() else source.stem
    # Bio-Formats knows an OME-TIFF by its double ending.
    ome = stem[-4:] if stem.lower().endswith(".ome") else ""
    stem = stem.removesuffix(ome)
    base = (source.parent if folder is None else user_path(folder)) / stem

    def plan_for(ending: str) -> Plan:
        ending = ome + ending if ENDINGS.get(ending) == ".tif" else ending
        plan = make_plan(clip, options, Destination.parse(f"{base}_{ending}"))
        return replace(plan, destination=Destination.parse(f"{base}_{_label(plan)}{ending}"))

    endings = [format_ending(options.format)] if options.format else _endings(source, clip)
    for ending in endings:
        with suppress(SlowmoError):  # This container can't take the codec or the rate.
            return plan_for(ending)
    return plan_for(endings[0])
