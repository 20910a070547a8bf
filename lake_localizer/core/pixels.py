"""Samples of any depth, to 8 bits."""

import numpy as np

from lake_localizer.core.pose import Array


def to_8_bits(samples: Array) -> Array:
    """No message says how many of its bits a sensor fills. So white is the least even number that holds the image."""
    if samples.dtype == np.uint8:
        return samples
    values = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
    if (darkest := values.min()) < 0:
        values -= darkest
    brightest = float(values.max())
    if samples.dtype.kind == "f" and brightest < 2:
        return (values.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    bits = max(8, int(brightest).bit_length())
    return (values * 0.5 ** (bits + bits % 2 - 8)).astype(np.uint8)
