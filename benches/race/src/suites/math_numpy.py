"""NumPy's side of the `math` suite.

It prints NumPy's version. Then, for each line `REPEATS TYPE OPERATION` that it reads, it repeats
the operation and prints the nanoseconds taken and the last element of the result.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SIDE = 1000


def operations(dtype: str) -> dict[str, Callable[[], Any]]:
    """The suite's operations, on the same data as in `math.rs`."""
    index = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    x = (index * 7919 % 8191 / 1024 - 4).astype(dtype)
    y = (index * 4099 % 8191 / 1024 + 0.125).astype(dtype)
    out, line = np.empty_like(x), np.empty_like(x[0])
    rows, peaks = x.reshape(-1, 64), np.empty(x.size // 64, dtype)
    short, sums = x.reshape(-1, 32), np.empty(x.size // 32, dtype)
    return {
        "x * y": lambda: np.multiply(x, y, out=out),
        "exp": lambda: np.exp(x, out=out),
        "tanh": lambda: np.tanh(x, out=out),
        "sum": x.sum,
        "log": lambda: np.log(y, out=out),
        "log1p": lambda: np.log1p(y, out=out),
        "sqrt": lambda: np.sqrt(y, out=out),
        "y to the x": lambda: np.power(y, x, out=out),
        "x / y": lambda: np.divide(x, y, out=out),
        "x - column": lambda: np.subtract(x, y[:, -1:], out=out),
        "x * y transposed": lambda: np.multiply(x, y.T, out=out),
        "max": x.max,
        "2-norm": lambda: np.linalg.norm(x),
        "sum of each column": lambda: x.sum(axis=0, out=line),
        "sum of each row": lambda: x.sum(axis=1, out=line),
        "rows of 32 * a row": lambda: np.multiply(short, y[-1, -32:], out=out.reshape(-1, 32)),
        "sum of rows of 32": lambda: short.sum(axis=1, out=sums),
        "max of rows of 64": lambda: rows.max(axis=1, out=peaks),
    }


def main() -> None:
    tables = {"f32": operations("float32"), "f64": operations("float64")}
    print(np.__version__, flush=True)
    for request in sys.stdin:
        repeats, element, name = request.strip().split(" ", 2)
        operation, result = tables[element][name], np.zeros(1)
        start = time.perf_counter_ns()
        for _ in range(int(repeats)):
            result = operation()
        print(time.perf_counter_ns() - start, float(result.flat[-1]), flush=True)


if __name__ == "__main__":
    main()
