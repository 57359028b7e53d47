"""Uses of the store beside ask and tell, and of AWS for extras, which must not hang either."""

from collections.abc import Callable
from typing import TypeVar

from airflow_vanir.advisor.bounded import within
from airflow_vanir.core.errors import PlatformError, StoreError

T = TypeVar("T")
WAIT_SECONDS = 20
AWS_WAIT_SECONDS = 40


def promptly(work: Callable[[], T]) -> T:
    return within(WAIT_SECONDS, work, StoreError(f"the store did not answer within {WAIT_SECONDS} s"))


def from_aws(work: Callable[[], T]) -> T:
    """A private network may have no route to a service, and botocore would try it for minutes."""
    return within(AWS_WAIT_SECONDS, work, PlatformError(f"no answer came in {AWS_WAIT_SECONDS} s"))
