"""Making audio follow a time map at its own pitch, by overlapping similar grains (WSOLA)."""

from collections.abc import Callable, Iterator

import numpy as np

_HOP_SECONDS = 0.016
_SEARCH_SECONDS = 0.01
"""Half the period of the lowest pitch that stays in phase: 50 Hz."""


class Tape:
    """Samples by position, from blocks that arrive in order. Beyond them lies silence."""

    def __init__(self, blocks: Iterator[tuple[int, np.ndarray]], channels: int) -> None:
        """Each block is its first sample's position, and channels x samples."""
        self._blocks, self._channels = blocks, channels
        self._held: list[tuple[int, np.ndarray]] = []

    def read(self, start: int, length: int) -> np.ndarray:
        stop = start + length
        while not self._held or self._held[-1][0] + self._held[-1][1].shape[1] < stop:
            block = next(self._blocks, None)
            if block is None:
                break
            self._held.append(block)
            # Reads only ever step back by a grain or two.
            self._held = [(at, b) for at, b in self._held if at + b.shape[1] > start - 4 * length]
        samples = np.zeros((self._channels, length), "float32")
        for at, held in self._held:
            first, last = max(start, at), min(stop, at + held.shape[1])
            if first < last:
                samples[:, first - start : last - start] = held[:, first - at : last - at]
        return samples


def _best_start(tape: Tape, natural: int, nominal: int, length: int, reach: int) -> int:
    """Near `nominal`, the grain most like the one that would follow the last without a seam."""
    around = tape.read(nominal - reach, length + 2 * reach)
    wanted = tape.read(natural, length)
    size = 1 << around.shape[1].bit_length()
    spectrum = (np.fft.rfft(around, size) * np.fft.rfft(wanted, size).conj()).sum(0)
    likeness = np.fft.irfft(spectrum, size)[: 2 * reach + 1]
    running = np.concatenate([[0], np.cumsum((around**2).sum(0), dtype="float64")])
    likeness = likeness / np.sqrt(running[length:] - running[:-length] + 1e-6)
    # Among equals, and in silence, stay nearest the true time.
    distance = np.abs(np.arange(-reach, reach + 1)) / reach
    return nominal - reach + int(np.argmax(likeness * (1 - 0.02 * distance) - 1e-6 * distance))


def stretch(
    tape: Tape, source_position: Callable[[int], int], length: int, rate: int
) -> Iterator[np.ndarray]:
    """`length` samples, in blocks. `source_position` maps an output sample to one on the tape.

    Where the map runs at normal speed, the samples come out as they went in.
    """
    hop, reach = round(rate * _HOP_SECONDS), round(rate * _SEARCH_SECONDS)
    rise = np.sin(np.pi / 2 * (np.arange(hop) + 0.5) / hop).astype("float32") ** 2
    nominal = start = source_position(0) - hop
    tail = tape.read(start + hop, hop)
    for written in range(0, length, hop):
        previous, nominal = nominal, source_position(written + hop) - hop
        if nominal - previous == hop:
            start += hop
        else:
            start = _best_start(tape, start + hop, nominal, 2 * hop, reach)
        grain = tape.read(start, 2 * hop)
        yield (tail + (grain[:, :hop] - tail) * rise)[:, : length - written]
        tail = grain[:, hop:]
