"""All that is settled about a job before its first frame is made."""

from dataclasses import dataclass, replace

from slowmo.media.clip import Clip
from slowmo.media.write.destination import Destination
from slowmo.media.write.encoding import (
    MOST_GIF_FPS,
    Encoding,
    Request,
    check_rate,
    choose_encoding,
    playback_warning,
)
from slowmo.render.options import Options
from slowmo.render.report import Report
from slowmo.timeline import Schedule


@dataclass(frozen=True)
class Plan:
    clip: Clip
    options: Options
    schedule: Schedule
    destination: Destination
    encoding: Encoding
    notes: tuple[str, ...]

    @property
    def frame_count(self) -> int | None:
        end = self.schedule.end
        return None if end is None or not self.clip.duration else self.schedule.frames_until(end)

    def report(self, lost_tracks: list[str]) -> Report:
        clip, encoding = self.clip, self.encoding
        return Report(
            input=clip.name,
            output=str(self.destination),
            width=encoding.info.width,
            height=encoding.info.height,
            codec=encoding.codec,
            pixel_format=encoding.pixel_format,
            source_fps=clip.rate,
            fps=self.schedule.rate,
            frames=self.frame_count,
            notes=list(self.notes),
            not_carried=[*encoding.losses, *lost_tracks],
        )


def _notes(clip: Clip, encoding: Encoding) -> list[str]:
    notes = []
    if clip.interlaced:
        notes.append("The input is interlaced, so each field counts as a frame.")
    if clip.variable_rate:
        notes.append("The input's rate varies; the output's is constant, with the same timing.")
    info = encoding.info
    if encoding.codec in ("h264", "hevc") and (info.width % 2 or info.height % 2):
        notes.append("An odd size needs 4:4:4 here, which some players refuse; .webm doesn't.")
    return notes


def make_plan(clip: Clip, options: Options, destination: Destination) -> Plan:
    schedule = options.timing.schedule(clip.rate, clip.duration)
    check_rate(destination.kind, schedule.rate)
    request = Request(destination.kind, options.codec, options.crf, options.lossless)
    encoding = choose_encoding(request, clip.info, clip.codec)
    notes = _notes(clip, encoding)
    if destination.kind == ".gif" and schedule.rate > MOST_GIF_FPS:
        notes.append("The rate is held to 50 fps, as browsers play a faster GIF slowly.")
        schedule = replace(schedule, rate=MOST_GIF_FPS)
    if warning := playback_warning(encoding, schedule.rate):
        notes.append(warning)
    if options.loop and schedule.end is not None:
        from slowmo.render.loop import Loop  # It compares frames, which takes torch.

        end = Loop(clip, schedule.time_map.start, schedule.end).end_without_repeat()
        if end != schedule.end:
            notes.append("The last frame repeats the first, so the loop leaves it out.")
            schedule = replace(schedule, end=end)
    return Plan(clip, options, schedule, destination, encoding, tuple(notes))


def is_measured(clip: Clip) -> bool:
    """Data from an instrument, in which a small change may be the very thing that is studied."""
    form = clip.info.form
    tiff = clip.files[0].suffix.lower() in (".tif", ".tiff")
    return tiff or form.bits == 32 or (form.family == "grey" and form.bits > 8)
