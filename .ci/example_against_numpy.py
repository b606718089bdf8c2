"""Runs the `matmul` example on files that NumPy wrote, and on files that are wrong.

Usage: example_against_numpy.py PATH_OF_THE_EXAMPLE
"""

import io
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def saved(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def header_only(shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def good_pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Small whole numbers, so that the results must be equal."""
    random = np.random.default_rng(0)
    shapes = [
        ((2, 1, 5, 7), (3, 7, 19)),
        ((4, 3), (2, 3, 5)),
        ((6,), (2, 6, 3)),
        ((2, 3, 6), (6,)),
        ((6,), (6,)),
        ((2, 3, 0), (0, 4)),
        ((0, 3, 2), (2, 4)),
    ]
    dtypes = [("<f4", "<f4"), ("<f8", "<f8"), (">f4", "<f4"), (">f8", ">f8")]
    for a_shape, b_shape in shapes:
        for a_dtype, b_dtype in dtypes:
            a = random.integers(-9, 10, a_shape).astype(a_dtype)
            b = random.integers(-9, 10, b_shape).astype(b_dtype)
            for left in (a, np.asfortranarray(a)):
                for right in (b, np.asfortranarray(b)):
                    yield left, right


def bad_files() -> Iterator[tuple[bytes, str]]:
    """Stand-ins for A, where B is a 2x2 float32 matrix, and what the message must say."""
    square = np.ones((2, 2), np.float32)
    archive = io.BytesIO()
    np.savez(archive, square)
    yield saved(square.astype(np.float64)), "holds float64 and"
    for dtype in ("<i8", "<f2", "<c8", "|b1", "|O", "<U3"):
        yield saved(square.astype(dtype)), f"has dtype '{dtype}'"
    yield saved(np.zeros(2, [("x", "<f4")])), "not float32 or float64"
    yield saved(np.ones((2, 3), np.float32)), "does not match A, of shape [2, 3]"
    yield saved(np.ones((), np.float32)), "rank must be from 1 to 8"
    yield saved(np.ones((1,) * 8 + (2,), np.float32)), "rank must be at most 8"
    for cut in (saved(square)[:40], saved(square)[:-1], header_only((2**40, 2))):
        yield cut, "the file ends too soon"
    for other in (b"", b"1.0,2.0\n3.0,4.0\n", archive.getvalue()):
        yield other, "is not an array from numpy.save"
    yield header_only((2**62, 0, 2)), "overflows"
    yield b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "4294967295 bytes is too long"
    yield b"\x93NUMPY\x01\x00\x40\x00" + b"[" * 64, "too long or deep"


def cap_memory() -> None:
    """Without a cap, the system grants any allocation that is never touched."""
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


def main(example: str, folder: Path) -> None:
    a_path, b_path, out = (folder / name for name in ("a.npy", "b.npy", "out.npy"))

    def run(a: bytes, b: bytes) -> subprocess.CompletedProcess[str]:
        a_path.write_bytes(a)
        b_path.write_bytes(b)
        out.unlink(missing_ok=True)
        command = [example, str(a_path), str(b_path), str(out)]
        return subprocess.run(
            command, capture_output=True, text=True, check=False, preexec_fn=cap_memory
        )

    pairs, faults = list(good_pairs()), list(bad_files())
    for a, b in pairs:
        process = run(saved(a), saved(b))
        assert process.returncode == 0, process.stderr
        np.testing.assert_array_equal(np.load(out), np.matmul(a, b), strict=True)
    for file, message in faults:
        process = run(file, saved(np.ones((2, 2), np.float32)))
        assert process.returncode == 1, (message, process)
        assert message in process.stderr, (message, process.stderr)
        assert not out.exists(), message
    print(f"{len(pairs)} products equal NumPy's; {len(faults)} bad files were refused")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(temporary))
