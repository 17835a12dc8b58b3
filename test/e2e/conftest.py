import gc
import os
import re
import sys

import pytest
from fake_machine import machine
from harness import DEPS

__all__ = ["machine"]

# Every worker of every run imports all the tests, so their bytecode is kept in any case.
sys.dont_write_bytecode = False
sys.pycache_prefix = str(DEPS / "pycache")

# Reports and recordings become many small objects, and hardly any of them are in a cycle.
gc.set_threshold(100_000)

# No lack of time explains these, nor more failures than this.
FAULT = re.compile(r"Sanitizer:|runtime error:|fake: violation|status -(4|6|7|8|11)\b")
MOST_STARVED = 8

failures = []


def pytest_runtest_logreport(report):
    if report.failed:
        failures.append(report.longreprtext)


def pytest_sessionfinish(session, exitstatus):
    """A first run of `make test` says by its status that its failures may be tried again."""
    if exitstatus != pytest.ExitCode.TESTS_FAILED or not session.config.getoption("cacheclear", 0):
        return
    if len(failures) <= MOST_STARVED and not any(map(FAULT.search, failures)):
        session.exitstatus = os.EX_TEMPFAIL
