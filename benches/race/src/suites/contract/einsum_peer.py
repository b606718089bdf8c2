"""NumPy's and TBLIS's side of the `contract` suite.

It prints their versions. Then, for each line `REPEATS WAY TYPE EQUATION SIZES` that it reads, it
repeats the contraction and prints the nanoseconds taken and the checksum of the result.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytblis

# A call returns its result, or else None and leaves it in the array beside it.
Way = tuple[Callable[[], np.ndarray | None], np.ndarray]


def operand(shape: list[int], step: int, dtype: str) -> np.ndarray:
    """The same data as in `data.rs`."""
    period = (np.arange(8191) * step % 8191 % 17 / 8 - 1).astype(dtype)
    return np.resize(period, shape)


def checksum(result: np.ndarray) -> float:
    """The same sum as in `data.rs`."""
    samples = np.arange(64)
    positions = result.size - 1 - samples * 2_654_435_761 % result.size
    return float(((samples + 1.0) * result.flat[positions]).sum())


@lru_cache(maxsize=1)
def ways(dtype: str, equation: str, sizes: str) -> Callable[[str], Way]:
    fields = (field.split("=") for field in sizes.split(":"))
    lengths = {letter: int(length) for letters, length in fields for letter in letters}
    terms = equation.replace("->", ",").split(",")
    a_shape, b_shape, shape = ([lengths[letter] for letter in term] for term in terms)
    a, b = operand(a_shape, 7919, dtype), operand(b_shape, 4099, dtype)

    @lru_cache
    def way(name: str) -> Way:
        # An output for each way, so that none passes the check on another's result.
        out = np.full(shape, math.nan, dtype)
        calls: dict[str, Callable[[], np.ndarray | None]] = {
            # The binding itself, which pytblis's `einsum` and `contract` call after their checks.
            "mult": partial(pytblis.mult, a, b, out, *terms),
            "out": partial(np.einsum, equation, a, b, out=out, optimize=True),
            "new": partial(np.einsum, equation, a, b, optimize=True),
            "loops": partial(np.einsum, equation, a, b, out=out),
        }
        return calls[name], out

    return way


def answer(request: str) -> str:
    repeats, name, *contraction = request.split()
    call, out = ways(*contraction)(name)
    result = None
    start = time.perf_counter_ns()
    for _ in range(int(repeats)):
        # Freed first, so that the allocator can hand the same memory out again.
        del result
        result = call()
    elapsed = time.perf_counter_ns() - start
    return f"{elapsed} {checksum(out if result is None else result)}"


def choose_tblis_kernels() -> str:
    """Its BLIS settles for AVX2 on a Xeon whose model it cannot name, as in most clouds."""
    cpuinfo = Path("/proc/cpuinfo")
    processor = cpuinfo.read_text() if cpuinfo.exists() else ""
    if "GenuineIntel" in processor and "avx512vl" in processor:
        os.environ.setdefault("BLIS_ARCH_TYPE", "skx")
    return os.environ.get("BLIS_ARCH_TYPE", "its own")


def main() -> None:
    kernels = choose_tblis_kernels()
    # TBLIS has variables of its own, which would overrule this one.
    pytblis.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    tblis = f"TBLIS through pytblis {version('pytblis')} with {kernels} kernels"
    print(f"NumPy {np.__version__}, {tblis}", flush=True)
    for request in sys.stdin:
        print(answer(request), flush=True)


if __name__ == "__main__":
    main()
