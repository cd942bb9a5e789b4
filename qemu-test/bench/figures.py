"""Samples, by what was measured and of whom."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from harness.base import Json


def percentile(samples: list[float], percent: int) -> float:
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


class Figures:
    def __init__(self) -> None:
        self._samples: dict[tuple[str, str], list[float]] = defaultdict(list)

    def add(self, measure: str, subject: str, value: float) -> None:
        """The measure's name ends in its unit."""
        self._samples[measure, subject].append(value)

    @contextmanager
    def timed(self, measure: str, subject: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.add(measure, subject, (time.perf_counter() - began) * 1000)

    def p50(self, measure: str, subject: str) -> float:
        """Raises KeyError if it was not measured."""
        return percentile(dict(self._samples)[measure, subject], 50)

    def rows(self) -> list[Json]:
        """Those of one measure stand together, and each is compared with the first."""
        measures = list(dict.fromkeys(measure for measure, _ in self._samples))
        rows: list[Json] = []
        for measure in measures:
            series = {key[1]: values for key, values in self._samples.items() if key[0] == measure}
            first = percentile(next(iter(series.values())), 50)
            rows += [
                {
                    "measure": measure,
                    "subject": subject,
                    "p50": round(percentile(values, 50), 2),
                    "p99": round(percentile(values, 99), 2),
                    "ratio": round(percentile(values, 50) / first, 2) if first else None,
                    "samples": [round(value, 2) for value in values],
                }
                for subject, values in series.items()
            ]
        return rows
