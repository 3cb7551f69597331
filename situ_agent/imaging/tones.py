"""Turning 16-bit and float pixels into 8 bits. They state no range, so it is read from their values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_OVERSHOOT = 1.1
"""Filters leave floats a little outside their range."""
_OUTLIER_SHARE = 0.01
"""Hot pixels and highlights are rarer than this."""
_TONES_OF_A_PICTURE = 16
"""With fewer tones the rest is a plain background, and the rare bright pixels are the subject."""
_TOO_DARK = 1 / 8
"""Values that all lie below this share of their range would look black, so they are stretched."""
_SAMPLE_SIZE = 1 << 18
_STRIP_VALUES = 1 << 20


def to_eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale from the smallest usual range that holds the values, outliers aside. NaN is black."""
    black, white = _range(_sample(values), _OVERSHOOT if values.dtype.kind == "f" else 1.0)
    shown = np.empty(values.shape, np.uint8)
    rows = max(1, _STRIP_VALUES // values[0].size)
    for top in range(0, len(values), rows):
        strip = np.nan_to_num(values[top : top + rows].astype(np.float64), nan=black).clip(black, white)
        shown[top : top + rows] = np.rint((strip - black) * (255 / (white - black)))
    return shown


def _sample(values: NDArray[Any]) -> NDArray[np.float64]:
    """Some of the finite values, sorted. The brightest is among them, however small its object is."""
    # At random, because a fixed step could fall on one column or channel.
    places = np.random.default_rng(0).integers(values.size, size=_SAMPLE_SIZE)
    some = values.ravel() if values.size <= _SAMPLE_SIZE else values[np.unravel_index(places, values.shape)]
    some = some[np.isfinite(some)]
    if not some.size:
        return np.zeros(1)
    brightest = values.max(where=np.isfinite(values), initial=some.max())
    sample = np.sort(np.append(some, brightest).astype(np.float64))
    # One value far below all others, such as -9999, marks missing data and is not a tone.
    rest = sample[sample > sample[0]]
    is_marker = sample[0] < -1 and rest.size and rest[0] - sample[0] > 2 * (rest[-1] - rest[0]) > 0
    return rest if is_marker else sample


def _range(sample: NDArray[np.float64], overshoot: float) -> tuple[float, float]:
    white = brightest = float(sample[-1])
    for usual in _USUAL_WHITES:
        inside = sample[sample <= usual * overshoot]
        if inside.size == sample.size or (
            inside.size and _are_outliers(sample[inside.size :], inside, usual)
        ):
            white, brightest = usual, float(inside[-1])
            break
    if brightest < white * _TOO_DARK:
        white = brightest
    darkest = float(sample[int(sample.size * _OUTLIER_SHARE)])
    # Negative values count where the picture has many, as when it is scaled from -1 to 1.
    black = darkest if darkest < -abs(white) * (_OVERSHOOT - 1) else 0.0
    return black, white if white > black else black + 1


def _are_outliers(above: NDArray[np.float64], rest: NDArray[np.float64], white: float) -> bool:
    # The brightest value is in the sample twice.
    if above.size - 1 > (above.size + rest.size) * _OUTLIER_SHARE:
        return False
    return bool(above[-1] <= 2 * white) or np.unique(rest).size >= _TONES_OF_A_PICTURE
