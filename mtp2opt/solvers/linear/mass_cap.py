"""The cap ``sum(exp(theta)) <= 1`` as one dense last row, linearised afresh at each step."""

import numpy as np
from scipy import sparse

from mtp2opt.arrays import Floats, Mask


def with_cap_row(
    matrix: sparse.csr_array, bound: Floats, equality: Mask
) -> tuple[sparse.csr_array, Floats, Mask]:
    """Append the row, for `linearise_cap` to fill in."""
    dense = sparse.csr_array(np.ones((1, matrix.shape[1])))
    return sparse.vstack([matrix, dense], format="csr"), np.r_[bound, 0], np.r_[equality, False]


def linearise_cap(matrix: sparse.csr_array, bound: Floats, base: Floats, live: Mask) -> Floats:
    """Write the cap's tangent at `base` into the last row and bound; return the cells' masses."""
    mass = np.exp(np.where(live, base, -np.inf))
    matrix.data[-len(mass) :] = -mass
    bound[-1] = mass.sum() - 1 - mass @ base
    return mass
