"""What a match is worth. A z-score is taken as the log-likelihood of the image at that keyframe."""

import numpy as np

from lake_localizer.core.pose import Array

# Without odometry every frame counts alone, and must beat the best that so many keyframes get by chance.
NEUTRAL_Z_BY_KEYFRAMES = {100: 2.8, 2000: 4.1}
# With it, a place is followed for metres. Shores resemble each other over short stretches, so a good match is
# worth little more than a fair one, until it is beyond any resemblance.
NEUTRAL_Z_WITH_ODOMETRY = 2.6
PLAIN_Z = 12.0
WORTH_BY_Z = {-47.4: -50.0, 4.0: 1.4, PLAIN_Z: 2.4, 56.0: 46.0}
# A resemblance seldom holds patch by patch.
CHANCE_QUALITY, WORTH_OF_QUALITY = 0.35, 25.0


def neutral_z(keyframes: int, odometry: bool) -> float:
    sizes, levels = zip(*NEUTRAL_Z_BY_KEYFRAMES.items(), strict=True)
    return NEUTRAL_Z_WITH_ODOMETRY if odometry else float(np.interp(np.log(keyframes), np.log(sizes), levels))


def worth_of_matches(z_scores: Array) -> Array:
    return np.interp(z_scores, list(WORTH_BY_Z), list(WORTH_BY_Z.values()))


def worth_of_fit(quality: float) -> float:
    return WORTH_OF_QUALITY * max(0.0, quality - CHANCE_QUALITY)
