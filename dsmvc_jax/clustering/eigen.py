"""Top eigenvectors of a symmetric matrix, by Chebyshev-filtered subspace iteration.

Iterating on a whole block finds every copy of a repeated eigenvalue, which Lanczos does not, and a
graph has one copy per component. A block is also a good start for the next, similar matrix.
SciPy's `lobpcg` takes twice as long for 10 to 15 vectors of a graph of 3,000 rows.
"""

from typing import TypeAlias

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

Symmetric: TypeAlias = Float[np.ndarray, "rows rows"] | sparse.csr_array | LinearOperator
Block: TypeAlias = Float[np.ndarray, "rows block"]

# Up to either size a dense solver is the faster one.
_DENSE_ROWS = 500
_DENSE_ROWS_PER_VECTOR = 20
_MAX_PASSES = 60
_MAX_DEGREE = 30
# On the residuals, relative to the spectral radius.
_TOLERANCE = {"float32": 1e-5, "float64": 1e-8}


class Eigensolver:
    """Solves a series of similar matrices, starting each from the answer to the one before.

    With `warm_passes`, every solve but the first stops after that many passes, converged or not.
    Without a `tolerance`, it is as tight as the matrix's precision allows.
    """

    def __init__(
        self, count: int, seed: int, warm_passes: int | None = None, tolerance: float | None = None
    ) -> None:
        self.count, self._tolerance = count, tolerance
        self._rng = np.random.default_rng(seed)
        self._warm_passes = warm_passes or _MAX_PASSES
        self._block: Block | None = None

    def solve(self, matrix: Symmetric) -> Float[np.ndarray, "rows count"]:
        """Eigenvectors of the `count` largest signed eigenvalues, largest first."""
        n_rows = matrix.shape[0]
        if n_rows <= max(_DENSE_ROWS, _DENSE_ROWS_PER_VECTOR * self.count):
            # LAPACK's subset drivers can fail on repeated eigenvalues, so all are computed.
            _, vectors = np.linalg.eigh(matrix @ np.eye(n_rows, dtype=matrix.dtype))
            return vectors[:, ::-1][:, : self.count].copy()

        # Spare columns widen the gap to the unwanted eigenvalues, which sets the speed.
        width = self.count + max(10, self.count // 4)
        noise = self._rng.standard_normal((n_rows, width), dtype=matrix.dtype)
        if self._block is None:
            start, passes = noise, _MAX_PASSES
        else:
            # A little noise lets in directions to which the old block is exactly orthogonal.
            start, passes = self._block + 1e-4 / n_rows**0.5 * noise, self._warm_passes
        self._block = self._iterate(matrix, start, passes)
        return self._block[:, : self.count].copy()

    def _iterate(self, matrix: Symmetric, start: Block, passes: int) -> Block:
        probe = self._rng.standard_normal(len(start), dtype=start.dtype)
        extreme = eigsh(matrix, k=1, v0=probe, tol=1e-2, return_eigenvectors=False)
        radius = 1.05 * abs(extreme.item())
        tolerance = self._tolerance or _TOLERANCE[start.dtype.name]
        values, block, residuals = _compute_ritz_pairs(matrix, start)
        for _ in range(passes):
            # The margin keeps the filter working when the whole block shares one eigenvalue.
            cut = min(values[-1], values[self.count - 1] - 2e-3 * radius)
            filtered = _apply_chebyshev_filter(matrix, block, -radius, float(cut), float(values[0]))
            values, block, residuals = _compute_ritz_pairs(matrix, filtered)
            if residuals[: self.count].max() < tolerance * radius:
                break
        return block


def _compute_ritz_pairs(
    matrix: Symmetric, block: Block
) -> tuple[Float[np.ndarray, "block"], Block, Float[np.ndarray, "block"]]:
    """The best eigenvalues (descending) and eigenvectors in a block's span, and their residuals."""
    basis = np.ascontiguousarray(linalg.qr(block, mode="economic")[0])
    image = matrix @ basis
    negated, rotation = np.linalg.eigh(-(basis.T @ image))
    vectors = basis @ rotation
    return -negated, vectors, np.linalg.norm(image @ rotation + vectors * negated, axis=0)


def _apply_chebyshev_filter(
    matrix: Symmetric, block: Block, low: float, cut: float, top: float
) -> Block:
    """Apply a polynomial of the matrix that is within ±1 on [low, cut] and large above it."""
    center, half_width = (cut + low) / 2, (cut - low) / 2
    # Limit the top vector's growth to half of the precision, or the others would be rounded away.
    growth = np.arccosh((top - center) / half_width)
    degree = int(np.clip(-0.5 * np.log(np.finfo(block.dtype).eps) / growth, 2, _MAX_DEGREE))
    previous, current = block, (matrix @ block - center * block) / half_width
    for _ in range(degree - 1):
        following = matrix @ current
        following -= center * current
        following *= 2 / half_width
        following -= previous
        previous, current = current, following
    return current
