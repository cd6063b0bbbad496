"""Which of a file's tags are carried, and what to call the others."""

import re
from collections.abc import Iterable, Mapping

# A list of what is safe, because makers keep finding new tags to put a location in.
_KEPT = {"title", "artist", "album", "genre", "date", "creation_time", "copyright", "language"}
# These describe the file's own making, and every muxer writes them afresh.
_BOILERPLATE = re.compile(
    r"(major_brand|minor_version|compatible_brands|encoder|encoder_options|software|handler_name"
    r"|vendor_id|language|duration|bps|number_of_\w+|_statistics_\w+|source_id|alpha_mode"
    r"|variant_bitrate|creationdate|itunsmpb|\w*uid|\w*umid|product_\w+|com\.android\.version"
    r"|operational_pattern_ul|company_name|application_platform|toolkit_version\w*"
    r"|timecode|stereo_mode)"  # These two are carried on their own terms.
)
_NAMES = {
    r"location|gps|xyz": "location",
    r"\b(make|manufacturer)$": "camera make",
    r"\bmodel$": "camera model",
    r"capture\.fps": "capture frame rate",
    r"^creation_time$": "creation time",
}


def _is_kept(key: str, everything: bool) -> bool:
    return key in _KEPT or (everything and _name(key) is not None)


def kept_tags(tags: Mapping[str, str], everything: bool) -> dict[str, str]:
    def valid(text: str) -> str:
        return text.encode(errors="replace").decode()

    # Matroska's keys are in capitals; in a maker's own keys, the case matters.
    return {
        valid(key.lower() if key.isupper() or key.lower() in _KEPT else key): valid(value)
        for key, value in tags.items()
        if _is_kept(key.lower(), everything)
    }


def printable(text: str) -> str:
    return "".join(filter(str.isprintable, text)).strip()


def _name(key: str) -> str | None:
    # Apple prefixes its keys, and FFmpeg appends a language.
    key = re.sub(r"^com\.apple\.quicktime\.|-[a-z]{3}$", "", key)
    if _BOILERPLATE.fullmatch(key):
        return None
    known = (name for pattern, name in _NAMES.items() if re.search(pattern, key))
    return next(known, printable(key).replace("_", " "))


def dropped_tags(keys: Iterable[str], output_has_tags: bool, everything: bool) -> list[str]:
    """One phrase that names them all, or none. It never gives a value, which may be private."""
    dropped = (
        key for key in map(str.lower, keys) if not (output_has_tags and _is_kept(key, everything))
    )
    names = list(dict.fromkeys(filter(None, map(_name, dropped))))
    if len(names) > 1:
        return [f"the {', '.join(names[:-1])} and {names[-1]} tags"]
    return [f"the {name} tag" for name in names]
