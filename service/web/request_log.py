"""Request ids, and the line that a request leaves in the log."""

import itertools
import logging
import re
import secrets
import time
from collections import Counter
from contextvars import ContextVar
from typing import Any

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")

_LINES_PER_SECOND = 50
_USABLE_ID = re.compile(rb"[\w.:-]{1,64}")
_PREFIX = secrets.token_hex(4).encode()
_numbers = itertools.count(1)

log = logging.getLogger(__name__)


def assign_id(offered: bytes | None) -> bytes:
    """Keep the caller's id if it is a plain one, so that a request can be followed through a proxy."""
    chosen = offered if offered and _USABLE_ID.fullmatch(offered) else b"%s-%x" % (_PREFIX, next(_numbers))
    request_id.set(chosen)
    return chosen


class RequestLog:
    """Writes a limited number of lines a second, so that an outage under load does not fill the disk as well.

    Each status has its own allowance, so a flood of refusals hides neither a bug nor what an admin did.
    """

    def __init__(self) -> None:
        self.verbose = log.isEnabledFor(logging.DEBUG)
        self._second = self._left_out = 0
        self._written: Counter[int] = Counter()

    def write(self, fields: dict[str, Any], bug: BaseException | None) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._written = second, Counter()
        self._written[fields["status"]] += 1
        if self._written[fields["status"]] > _LINES_PER_SECOND and not self.verbose:
            self._left_out += 1
            return
        if self._left_out:
            fields["lines_left_out"], self._left_out = self._left_out, 0
        level = logging.ERROR if bug else logging.WARNING if fields["status"] >= 500 else logging.INFO
        log.log(level, "Request", extra=fields, exc_info=bug)
