"""PyTorch's side of the `layers` suite.

It prints PyTorch's version. Then, for each line `REPEATS OPERATION SIZE...` that it reads, it
repeats the operation and prints the nanoseconds taken and the last element of the result.
"""

import math
import sys
import time
from collections.abc import Callable
from functools import lru_cache

import torch
from torch.nn import functional


def scattered(shape: tuple[int, ...], step: int, lowest: float) -> torch.Tensor:
    """The same data as in `mod.rs`."""
    return (torch.arange(math.prod(shape)) * step % 8191 / 4096 + lowest).reshape(shape)


@lru_cache(maxsize=1)
def operation(name: str, *sizes: int) -> Callable[[], torch.Tensor]:
    if name == "attention":
        heads, key_heads, tokens, keys, dim, causal = sizes
        # Its fused kernel takes four axes.
        q = scattered((1, heads, tokens, dim), 7919, -1)
        k = scattered((1, key_heads, keys, dim), 4099, -1)
        v = scattered((1, key_heads, keys, dim), 1021, 1)
        return lambda: functional.scaled_dot_product_attention(
            q, k, v, is_causal=bool(causal), enable_gqa=heads != key_heads
        )
    x, weight = scattered(sizes, 7919, -1), scattered(sizes[1:], 4099, 1)
    return {
        "softmax": lambda: torch.softmax(x, -1),
        "layer_norm": lambda: functional.layer_norm(x, weight.shape, weight, weight, 0.0),
        "rms_norm": lambda: functional.rms_norm(x, weight.shape, weight, 0.0),
        "gelu": lambda: functional.gelu(x),
        "silu": lambda: functional.silu(x),
    }[name]


@torch.inference_mode()
def main() -> None:
    print(torch.__version__, flush=True)
    for request in sys.stdin:
        repeats, name, *sizes = request.split()
        call, result = operation(name, *map(int, sizes)), torch.zeros(1)
        start = time.perf_counter_ns()
        for _ in range(int(repeats)):
            result = call()
        print(time.perf_counter_ns() - start, float(result.flatten()[-1]), flush=True)


if __name__ == "__main__":
    main()
