"""What a store must do. It keeps JSON text, and knows nothing of what the text means."""

from collections.abc import Sequence
from typing import Protocol

from airflow_vanir.core.errors import StoreError

FORMAT = 1
# A release with a later format puts its number in this document before it writes anything else.
FORMAT_KEY = "format"


def check_format(found: object) -> None:
    """``found`` is a record's format, or the store's document, which is None in format 1."""
    if found not in (None, FORMAT, f"{FORMAT}"):
        raise StoreError(
            f"the store holds format {found!s:.20} and this release reads {FORMAT}: upgrade airflow-vanir"
        )


class Store(Protocol):
    """Every method is safe across threads and processes, and raises ``StoreError`` for any trouble.

    A store that outlasts its process calls ``check_format`` before it first reads, and before every write.
    """

    def read(self, journal: str, start: int = 0) -> list[str]:
        """The journal's entries from position ``start`` on."""

    def append(self, journal: str, start: int, entries: Sequence[str], summary: str | None = None) -> bool:
        """Adds all the entries at ``start``, the length last read, and replaces the journal's summary.

        Returns False and changes nothing if the journal's length is no longer ``start``.
        """

    def summaries(self) -> dict[str, str]:
        """Each journal's latest summary, without reading its entries."""

    def get(self, key: str) -> str | None:
        """A document that stands outside any journal, such as cached prices."""

    def put(self, key: str, document: str) -> None:
        """Writes a document; the last writer wins."""
