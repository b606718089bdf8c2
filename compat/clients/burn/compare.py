"""Compares the outputs of two builds of the client, and on request times them in turns."""

import json
import statistics
import subprocess
import sys
import time
from typing import Any

# As shares of a layer's largest output. One step of f16 is up to 2^-10 of a value, and the
# original rounds to f16 once for each block of k.
TOLERANCE = 1e-5
F16_TOLERANCE = 2**-9
SECONDS_PER_LAYER = 2.5
SECONDS_PER_TURN = 0.05


class Client:
    """A running client, which waits for requests."""

    def __init__(self, program: str) -> None:
        self.process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, request: str) -> Any:
        """The answer. One that holds NaN or infinity is an error."""
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline(), parse_constant=sys.exit)


def checked_difference(clients: list[Client], layer: str) -> float:
    """The largest difference between the outputs, as a share of the largest output."""
    original, patched = (client.ask(f"output {layer}") for client in clients)
    gap = max(abs(x - y) for x, y in zip(original, patched, strict=True))
    share: float = gap / max(map(abs, original))
    if share > (F16_TOLERANCE if "f16" in layer else TOLERANCE):
        sys.exit(f"the outputs of '{layer}' differ by {share} of the largest")
    return share


def median_seconds(clients: list[Client], layer: str) -> list[float]:
    """Each client's median over alternating turns."""
    rounds = []
    deadline = time.monotonic() + SECONDS_PER_LAYER
    while time.monotonic() < deadline:
        rounds.append([turn(client, layer) for client in clients])
    return [statistics.median(turns) for turns in zip(*rounds, strict=True)]


def turn(client: Client, layer: str) -> float:
    """The median of a turn's passes, of which the first win the caches back from the other."""
    passes: list[float] = []
    deadline = time.monotonic() + SECONDS_PER_TURN
    while time.monotonic() < deadline:
        passes.append(client.ask(f"time {layer}"))
    return statistics.median(passes)


def main() -> None:
    step, *programs = sys.argv[1:]
    clients = [Client(program) for program in programs]
    differences = {layer: checked_difference(clients, layer) for layer in clients[0].ask("names")}
    if step == "check":
        for layer, difference in differences.items():
            print(f"{layer}: {difference:.0e}")
        return
    print("| layer | original | patched | speed-up | largest difference |")
    print("|---|---|---|---|---|")
    for layer, difference in differences.items():
        original, patched = (1e3 * seconds for seconds in median_seconds(clients, layer))
        print(
            f"| {layer} | {original:.2f} ms | {patched:.2f} ms "
            f"| {original / patched:.2f} | {difference:.0e} |"
        )


if __name__ == "__main__":
    main()
