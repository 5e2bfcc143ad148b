"""How each measurement last went, for the report and the log."""

import logging

from netcost.model.measurements import CollectorStatus, shorten

log = logging.getLogger(__name__)


class Health:
    def __init__(self) -> None:
        self.statuses: dict[str, CollectorStatus] = {}

    def record(self, name: str, *, error: str | None, seconds: float) -> None:
        """Logs only a change, so that a lasting fault is one line."""
        error = shorten(error) if error else None
        before = self.statuses[name].error if name in self.statuses else None
        if error and error != before:
            log.warning("%s: %s", name, error)
        elif before and not error:
            log.info("%s: works again", name)
        self.statuses[name] = CollectorStatus(
            success=error is None, duration_seconds=seconds, error=error
        )
