"""Finding the videos, image sequences and triplets under a path."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from slowmo.errors import SlowmoError
from slowmo.evaluation.truth import Truth, truth_beside
from slowmo.job.batch import VIDEO_SUFFIXES
from slowmo.job.sample import Sample
from slowmo.media.clip import Clip
from slowmo.media.inputs import IMAGE_RATE, open_clip
from slowmo.media.maps import FLOW_SUFFIXES
from slowmo.media.read.folders import walk
from slowmo.media.read.images import ImageFiles, image_files

TRIPLET_LAYOUTS = (
    ("frame_00", "frame_01_gt", "frame_02"),  # UCF101
    ("frame10", "frame10i11", "frame11"),  # Middlebury
)
FRAMES = "frames"
"""The folder of images that may have true flow and depth beside it."""


class DataSet(NamedTuple):
    """Clips that are scored together, keeping one frame in `factor`."""

    name: str
    clips: dict[str, Clip]
    factor: int
    truths: dict[str, Truth]

    @property
    def files(self) -> Iterator[Path]:
        """All that is read to score it."""
        for clip in self.clips.values():
            yield from clip.files
        for truth in self.truths.values():
            yield from filter(None, (*truth.flow.values(), *truth.depth.values(), truth.intrinsics))


def sample_set(factor: int) -> DataSet:
    # The scene is exact at any rate, so the frames that are kept can be the same at any factor.
    sample = Sample(Fraction(12 * factor))
    return DataSet(sample.name, {"sample": sample}, factor, {})


def data_sets(
    path: Path, factor: int, input_fps: Fraction | None, cleanup: ExitStack
) -> list[DataSet]:
    """What is at `path`: its videos as one set, and its triplets, always at 2x, as another."""
    videos: dict[str, Clip] = {}
    triplets: dict[str, Clip] = {}
    truths: dict[str, Truth] = {}
    for place, files in _search(path) if path.is_dir() else [(path, None)]:
        name = path.absolute().name if place == path else place.relative_to(path).as_posix()
        if files:
            triplets[name] = ImageFiles(files, str(place), input_fps or IMAGE_RATE, salvage=False)
            flows = (place / f"flow10{suffix}" for suffix in FLOW_SUFFIXES)
            truths[name] = Truth(dict(enumerate(islice(filter(Path.is_file, flows), 1))), gap=2)
        else:
            videos[name] = cleanup.enter_context(open_clip(place, input_fps, rereadable=True))
            if place.name == FRAMES and place.is_dir():
                truths[name] = truth_beside(image_files(place))
    if not videos and not triplets:
        raise SlowmoError(f"{path} holds no videos, images or triplets: give a path that does.")
    found = DataSet(str(path), videos, factor, truths), DataSet(str(path), triplets, 2, truths)
    return [data_set for data_set in found if data_set.clips]


def _search(root: Path) -> list[tuple[Path, list[Path] | None]]:
    """Each clip's place, with its three files if it is a triplet."""
    found: dict[Path, list[Path] | None] = {}
    for folder, subfolders, files in walk(root):
        images = image_files(folder)
        if triplet := _triplet(folder, images):
            found[folder] = triplet
            subfolders.clear()
            continue
        if folder / FRAMES in subfolders and folder / "depth" in subfolders:
            subfolders.remove(folder / "depth")
        found |= {file: None for file in files if file.suffix.lower() in VIDEO_SUFFIXES}
        if len(images) > 1:
            found[folder] = None
    # A lone image, or images beside clips, are thumbnails and not a sequence.
    parents = {parent for place in found for parent in place.parents}
    return [(place, found[place]) for place in sorted(found.keys() - parents)]


def _triplet(folder: Path, images: list[Path]) -> list[Path] | None:
    by_stem = {image.stem: image for image in images}
    for layout in TRIPLET_LAYOUTS:
        if layout[1] in by_stem:
            for stem in layout:
                if stem not in by_stem:
                    raise SlowmoError(f"The triplet in {folder} lacks {stem}: add that image.")
            return [by_stem[stem] for stem in layout]
    return None
