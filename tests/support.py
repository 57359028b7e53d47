"""Helpers that tests of several layers share."""

import os
import socket
import time

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def require(found, what):
    """Skips a test that needs a program this machine lacks. CI installs them all, so there it fails."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def wait_for(condition, seconds=240):
    """The condition's first true value. The longer it takes, the less often it is asked."""
    began = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "gave up waiting"
        time.sleep(min(0.05 + waited / 10, 0.5))
    return found
