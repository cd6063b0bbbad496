"""Score a model beside the built-in one on every measuring set, and print a Markdown table."""

import argparse
import sys
from pathlib import Path

import slowmo

SETS = {
    "ucf101": ({}, ("psnr",)),
    "middlebury": ({}, ("mean_absolute_error",)),
    "val": ({"factor": 4, "frames": 49}, ("psnr", "action_psnr", "sharpness")),
    "sport": ({"frames": 65}, ("psnr", "action_psnr", "sharpness")),
    "domains": ({"frames": 33}, ("psnr",)),
}
"""By folder: the options for `bench`, and the measures to show."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path)
    add("data", type=Path, help="the folder that holds the sets")
    add("--sets", nargs="+", choices=SETS, default=list(SETS))
    add("--quality", default="balanced")
    add("--device", default="auto")
    options = parser.parse_args()
    print(f"| set | measure | built-in | {options.model.name} | change |")
    print("| --- | --- | ---: | ---: | ---: |")
    for name in options.sets:
        settings, measures = SETS[name]
        (result,) = slowmo.bench(
            options.data / name,
            model=options.model,
            quality=options.quality,
            device=options.device,
            baseline="none",
            **settings,
        )
        before, after = map(result.summary, result.methods)
        for measure in measures:
            old, new = before[measure], after[measure]
            print(f"| {name} | {measure} | {old:.3f} | {new:.3f} | {new - old:+.3f} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except slowmo.SlowmoError as error:
        sys.exit(f"Error: {error}")
