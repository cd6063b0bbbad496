"""The report: one HTML page that holds its own charts and pictures, and no script."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape

import numpy as np

from slowmo.evaluation.chart import line_chart
from slowmo.evaluation.scores import DataSetResult, WorstCase
from slowmo.evaluation.tables import Table, tables

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>slowmo bench</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h2, h4, caption, figcaption, li { overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #8886 }
h4 { margin: 1.2rem 0 .4rem }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #8884 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
figure { margin: 0 }
.charts { display: grid; gap: 1.5rem;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
.chart figcaption { font-weight: 600 }
.chart ul { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: 0; padding: 0; list-style: none }
.chart i { display: inline-block; width: .8em; height: .8em; margin-right: .35em }
text { font-size: 12px; fill: currentColor }
text.x { text-anchor: middle }
text.y { text-anchor: end }
polyline { fill: none; stroke-width: 1.8; stroke-linejoin: round }
.grid { stroke: #8884 }
.pictures { display: grid; gap: .5rem;
  grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)) }
.pictures img { display: block; width: 100%; max-height: 18rem; object-fit: contain }
</style>
<h1>slowmo bench</h1>
<p>Frames were hidden, predicted from the rest, and compared with the truth. Higher is better for
PSNR and SSIM, and lower for the errors. Sharpness is a new frame's fine detail over that of the
source frames on either side: the further below 1, the more slow motion pulses. Swing is its range
within an interval. Action is the luma PSNR in the 5% of blocks that move most.</p>
"""


def render_report(results: Iterable[DataSetResult]) -> str:
    """The whole page. Every name in it is escaped, so it stays text."""
    return HEAD + "\n".join(part for result in results for part in _section(result)) + "\n</html>\n"


def _section(result: DataSetResult) -> Iterator[str]:
    yield f"<h2>{escape(result.name)}</h2>"
    yield from map(_table, tables(result))
    yield f'<h3>Quality against t</h3><div class="charts">{"".join(_against_t(result))}</div>'
    yield f'<h3>Quality over time</h3><div class="charts">{"".join(_over_time(result))}</div>'
    for method, cases in result.worst.items():
        yield f"<h3>The worst frames of {escape(method)}</h3>"
        yield from map(_worst_case, cases)


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    caption = f"<caption>{escape(table.title)}</caption>"
    return f'<div class="table"><table>{caption}{rows}</table></div>'


def _against_t(result: DataSetResult) -> Iterator[str]:
    by_t = {method: result.score_by_t(method) for method in result.methods}
    times = np.arange(1, result.factor) / result.factor
    titles = {"PSNR, dB": "psnr", "Action, dB": "action_psnr", "Sharpness": "sharpness"}
    for title, measure in titles.items():
        lines = {
            method: np.array([getattr(score, measure) for score in scores.values()])
            for method, scores in by_t.items()
        }
        yield line_chart(title, "t, from one source frame to the next", times, lines)


def _over_time(result: DataSetResult) -> Iterator[str]:
    def psnr(part: DataSetResult) -> dict[str, np.ndarray]:
        return {
            method: np.concatenate([clip.tracks[method].column("psnr") for clip in part.clips])
            for method in part.methods
        }

    if result.frames == len(result.clips):
        yield line_chart("PSNR, dB", "triplet", np.arange(result.frames) + 1, psnr(result))
        return
    for part in result.by_clip():
        yield line_chart(f"{part.name}: PSNR, dB", "frame", part.clips[0].frame_numbers, psnr(part))


def _worst_case(case: WorstCase) -> str:
    def figure(png: bytes, caption: str) -> str:
        image = (
            f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(png).decode()}">'
        )
        return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"

    figures = [figure(case.overview, "whole frame"), figure(case.truth, "truth")]
    for method, png in case.details.items():
        figures.append(figure(png, f"{method}: {case.psnr[method]:.2f} dB"))
    heading = f"<h4>{escape(case.clip)}, frame {case.frame_number}</h4>"
    return f'{heading}<div class="pictures">{"".join(figures)}</div>'
