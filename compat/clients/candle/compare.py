"""Compares the embeddings of three builds of the client, then times them in alternating turns."""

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
    """The largest difference between two clients' embeddings, or infinity if one holds NaN."""
    original, other = (json.loads(client.ask("embed", shape)) for client in clients)
    gaps: list[float] = [abs(x - y) for x, y in zip(original, other, strict=True)]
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
    """The last pass of a turn. Short ones repeat, to win the caches back from the others."""
    deadline = time.monotonic() + 0.05
    while True:
        seconds = float(client.ask("time", shape))
        if time.monotonic() > deadline:
            return seconds


def main() -> None:
    model, *programs = sys.argv[1:]
    clients = [Client(program, model) for program in programs]
    columns = ["sentences x tokens", "original"]
    for name in ["patched", "adapter"]:
        columns += [name, "speed-up", "difference"]
    print(f"| {' | '.join(columns)} |")
    print("|---" * len(columns) + "|")
    for shape in SHAPES:
        gaps = [difference([clients[0], other], shape) for other in clients[1:]]
        for program, gap in zip(programs[1:], gaps, strict=True):
            if gap > TOLERANCE:
                sys.exit(f"the embeddings of {shape} from {program} differ by {gap}")
        original, *others = (1e3 * statistics.median(each) for each in race(clients, shape))
        cells = [f"{shape[0]} x {shape[1]}", f"{original:.1f} ms"]
        for other, gap in zip(others, gaps, strict=True):
            cells += [f"{other:.1f} ms", f"{original / other:.2f}", f"{gap:.0e}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
