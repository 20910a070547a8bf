"""The score of a change: an F-test of one run of surveys against all others, by generalized least squares."""

import numpy as np

from lake_localizer.core.pose import Array

PRIOR_SURVEYS = 2  # how many surveys' worth of usual noise is added to a voxel's own
UNSEEN = 1e4  # the variance of a survey that did not see a voxel


def best_runs(products: Array, covariances: Array, seen: Array) -> tuple[Array, Array]:
    """Each voxel's score, and (voxels, 2): the first and the last survey of the run that differs most from the others.

    `products` are those of the surveys' features, and like the `covariances` (voxels, surveys, surveys). The score is
    the log of the run's contrast over what the surveys differ by besides, so it is about 0 where nothing changed.
    """
    count = seen.shape[1]
    both = seen[:, :, None] & seen[:, None]
    inverses = np.linalg.inv(
        covariances * both + np.eye(count, dtype=np.float32) * (~seen * np.float32(UNSEEN))[:, None] + 4
    )
    sums = inverses.sum(1)
    precisions = (inverses - sums[:, :, None] * sums[:, None] / sums.sum(1)[:, None, None]) * both  # for any mean
    whitened = precisions @ products
    # A run never starts with the first survey that saw the voxel: it would be the same as the run that follows it.
    starts = seen & (np.cumsum(seen, 1) > 1)
    runs = starts[:, :, None] & seen[:, None] & np.tri(count, dtype=bool).T
    contrasts = (_run_sums(whitened @ precisions) / _run_sums(precisions).clip(1e-3) * runs).reshape(len(seen), -1)
    best, contrast, spare = contrasts.argmax(1), contrasts.max(1).clip(1e-3), (seen.sum(1) - 2).clip(0)
    rest = (np.trace(whitened, axis1=1, axis2=2) - contrast).clip(0) * (spare > 0)
    scores = np.log(contrast * (spare + PRIOR_SURVEYS) / (rest + PRIOR_SURVEYS))
    return np.where(starts.any(1), scores, -np.inf), np.column_stack(np.divmod(best, count))


def _run_sums(matrices: Array) -> Array:
    """At (i, j), the sum of each symmetric matrix over its rows and columns from i to j."""
    count = matrices.shape[1]
    upper = np.tri(count, dtype=np.float32).T
    return np.asarray(upper @ (matrices * (2 * upper - np.eye(count, dtype=np.float32))) @ upper)
