"""One JSON object a line, on standard error. An exception's text may hold a secret, so none is logged."""

import logging
import sys
import threading
import traceback
from typing import Any

import structlog

log = structlog.get_logger()


def configure(service: str, level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            lambda _logger, _level, event: {"service": service, **event},
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()], force=True)
    sys.excepthook = lambda _kind, error, _trace: log.error("crashed", **describe(error))
    threading.excepthook = lambda hook: log.error("thread crashed", **describe(hook.exc_value))


def describe(error: BaseException | None) -> dict[str, Any]:
    """An exception's type and where it was raised."""
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    places = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
    return {"exception": type(error).__name__, "stack": places}


class _LibraryHandler(logging.Handler):
    """Libraries quote values in their messages, so only the place of the complaint is kept."""

    def emit(self, record: logging.LogRecord) -> None:
        error = describe(record.exc_info[1]) if record.exc_info else {}
        log.warning("library message", source=f"{record.name}:{record.funcName}:{record.lineno}", **error)
