"""Timing for the peers, in the way of `autoenc bench`."""

import time
from collections.abc import Callable

WARM_UP_S = 1.0

# Takes a number of steps, and waits for the last.
Run = Callable[[int], object]


def seconds_for(run: Run, steps: int) -> float:
    start = time.perf_counter()
    run(steps)
    return time.perf_counter() - start


def step_ms(run: Run, steps: int) -> float:
    """The time for one of `steps` steps, after a warm-up in which the device's clocks can rise."""
    spent, count = 0.0, 1
    while spent < WARM_UP_S:
        spent, count = spent + seconds_for(run, count), 2 * count
    return round(seconds_for(run, steps) / steps * 1e3, 4)
