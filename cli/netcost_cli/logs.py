"""Log lines that no name or error from outside can forge, or steer a terminal with."""

import logging
import time

from netcost.model.spelling import spelt_out


class LineFormatter(logging.Formatter):
    """A record is one line. A traceback follows it indented, where no record begins."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return spelt_out(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return "\n  ".join(map(spelt_out, super().format(record).split("\n")))


def guard_warnings() -> None:
    """For commands that have no log, whose warnings Python prints bare."""
    if logging.lastResort:
        logging.lastResort.setFormatter(LineFormatter())


def start_logging(level: str) -> None:
    formatter = LineFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=level.upper(), handlers=[handler])
