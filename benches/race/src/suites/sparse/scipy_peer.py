"""SciPy's side of the sparse suite. It prints SciPy's version, then obeys lines on its input.

load M N K ENTRIES   reads the offsets, columns and values of S, and then D, as raw bytes
time WAY CALLS       computes S D that many times, and prints the nanoseconds it took
fetch WAY            writes S D as raw bytes
"""

import sys
import time
from collections.abc import Callable

try:
    import numpy as np
    import scipy  # type: ignore[import-untyped]
    from numpy.typing import NDArray
    from scipy.sparse import _sparsetools, csr_array  # type: ignore[import-untyped]
except ImportError:
    sys.exit(1)

Way = Callable[[], NDArray[np.float32]]


def read(count: int, dtype: str) -> NDArray[np.generic]:
    """The next `count` elements of four bytes on the input."""
    return np.frombuffer(sys.stdin.buffer.read(4 * count), dtype).copy()


def load(m: int, n: int, k: int, entries: int) -> dict[str, Way]:
    """Reads the operands, and returns the ways to multiply them."""
    offsets, columns = read(m + 1, "int32"), read(entries, "int32")
    values, dense = read(entries, "float32"), read(k * n, "float32")
    sparse = csr_array((values, columns, offsets), shape=(m, k))
    matrix = dense.reshape(k, n)
    out = np.empty(m * n, np.float32)

    def routine() -> NDArray[np.float32]:
        out.fill(0)
        if n == 1:
            _sparsetools.csr_matvec(m, k, offsets, columns, values, dense, out)
        else:
            _sparsetools.csr_matvecs(m, k, n, offsets, columns, values, dense, out)
        return out

    return {"operator": lambda: sparse @ matrix, "routine": routine}


def nanoseconds(way: Way, calls: int) -> int:
    """How long that many calls take."""
    start = time.perf_counter_ns()
    for _ in range(calls):
        way()
    return time.perf_counter_ns() - start


def main() -> None:
    """Serves commands until the input ends."""
    print(scipy.__version__, flush=True)
    ways: dict[str, Way] = {}
    for line in sys.stdin.buffer:
        match line.decode().split():
            case ["load", *sizes]:
                ways = load(*map(int, sizes))
                print("loaded")
            case ["time", way, calls]:
                print(nanoseconds(ways[way], int(calls)))
            case ["fetch", way]:
                sys.stdout.buffer.write(ways[way]().tobytes())
            case words:
                sys.exit(f"unknown command {words}")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
