"""Waiting on a condition with a deadline, and timing."""

import time


def wait_until(condition, what="the condition", timeout=30.0, interval=0.05):
    """Returns the first true result of condition(). `what` names it if the time runs out."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)


def seconds_of(action, *arguments, **options):
    started = time.monotonic()
    action(*arguments, **options)
    return time.monotonic() - started
