"""NumPy's products, and a solve that LAPACK does by blocks, against sums that use no BLAS."""

import os

import numpy as np
from numpy.typing import NDArray

RANDOM = np.random.default_rng(1)


def small_integers(rows: int, cols: int, dtype: type[np.inexact]) -> NDArray[np.inexact]:
    """Entries whose sums of products are exact in any order."""
    real, imaginary = RANDOM.integers(-8, 9, (2, rows, cols))
    is_complex = np.issubdtype(dtype, np.complexfloating)
    return np.asarray(real + 1j * imaginary if is_complex else real, dtype)


def product_without_blas(a: NDArray[np.inexact], b: NDArray[np.inexact]) -> NDArray[np.inexact]:
    return np.einsum("ik,kj->ij", a, b, optimize=False)


def check_products(dtype: type[np.inexact]) -> None:
    a, b = small_integers(67, 130, dtype), small_integers(130, 45, dtype)
    expected = product_without_blas(a, b)
    for left in a, np.asfortranarray(a):
        for right in b, np.asfortranarray(b):
            np.testing.assert_array_equal(left @ right, expected)


def check_solve() -> None:
    size = 500
    # Each row's other entries add up to less than half its diagonal, so the condition is below 3.
    a = small_integers(size, size, np.float64) + 20 * size * np.eye(size)
    x = small_integers(size, 3, np.float64)
    threads_before = len(os.listdir("/proc/self/task"))
    solved = np.linalg.solve(a, product_without_blas(a, x))
    # Netlib's libraries start no threads, so new ones prove that LAPACK called our dgemm_.
    assert len(os.listdir("/proc/self/task")) > threads_before
    np.testing.assert_allclose(solved, x, rtol=0, atol=8 * size * float(np.finfo(np.float64).eps))


if __name__ == "__main__":
    # First, while no product has started the pool.
    check_solve()
    for element in np.float32, np.float64, np.complex64, np.complex128:
        check_products(element)
