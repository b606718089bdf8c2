"""Compares the embeddings of two builds of the client, then times them in alternating turns."""

import json
import math
import statistics
import subprocess
import sys
import time

SHAPES = [(1, 16), (32, 32), (8, 128)]
TOLERANCE = 1e-4
SECONDS_PER_SHAPE = 8


class Client:
    """A running client, which waits for requests."""

    def __init__(self, program: str, model: str) -> None:
        self.process = subprocess.Popen(
            [program, model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, request: str, shape: tuple[int, int]) -> str:
        assert self.process.stdin and self.process.stdout
        print(request, *shape, file=self.process.stdin, flush=True)
        return str(self.process.stdout.readline())


def difference(clients: list[Client], shape: tuple[int, int]) -> float:
    """The largest difference between the embeddings, or infinity if one holds NaN."""
    original, patched = (json.loads(client.ask("embed", shape)) for client in clients)
    gaps: list[float] = [abs(x - y) for x, y in zip(original, patched, strict=True)]
    return math.inf if any(map(math.isnan, gaps)) else max(gaps)


def race(clients: list[Client], shape: tuple[int, int]) -> list[list[float]]:
    """The seconds of each client's passes, one from each turn."""
    passes: list[list[float]] = [[] for _ in clients]
    deadline = time.monotonic() + SECONDS_PER_SHAPE
    while time.monotonic() < deadline:
        for client, seconds in zip(clients, passes, strict=True):
            seconds.append(turn(client, shape))
    return passes


def turn(client: Client, shape: tuple[int, int]) -> float:
    """The last pass of a turn. Short ones repeat, to win the caches back from the other client."""
    deadline = time.monotonic() + 0.05
    while True:
        seconds = float(client.ask("time", shape))
        if time.monotonic() > deadline:
            return seconds


def main() -> None:
    model, *programs = sys.argv[1:]
    clients = [Client(program, model) for program in programs]
    print("| sentences x tokens | original | patched | speed-up | largest difference |")
    print("|---|---|---|---|---|")
    for shape in SHAPES:
        largest = difference(clients, shape)
        if largest > TOLERANCE:
            sys.exit(f"the embeddings of {shape} differ by {largest}")
        original, patched = (1e3 * statistics.median(each) for each in race(clients, shape))
        print(
            f"| {shape[0]} x {shape[1]} | {original:.1f} ms | {patched:.1f} ms "
            f"| {original / patched:.2f} | {largest:.0e} |"
        )


if __name__ == "__main__":
    main()
