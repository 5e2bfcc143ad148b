"""The recent history of one utilisation."""

import math
from collections import deque

from netcost.model.measurements import Load
from netcost.model.protocol import REPORT_SECONDS


class Window:
    """Samples weigh by the time that they cover, so that measuring again tilts nothing."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float, float]] = deque()

    def add(self, value: float, *, now: float, window_seconds: float) -> None:
        covered = min(now - self._samples[-1][0], REPORT_SECONDS) if self._samples else 1.0
        self._samples.append((now, covered, value))
        while self._samples[0][0] < now - window_seconds:
            self._samples.popleft()

    def summary(self, now: float) -> Load | None:
        if not self._samples:
            return None
        total = sum(weight for _, weight, _ in self._samples)
        mean = sum(weight * value for _, weight, value in self._samples) / total
        variance = sum(weight * (value - mean) ** 2 for _, weight, value in self._samples) / total
        taken_at, _, latest = self._samples[-1]
        return Load(
            latest=latest,
            mean=min(mean, 1.0),
            deviation=math.sqrt(variance),
            age_seconds=now - taken_at,
        )
