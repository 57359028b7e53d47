"""What each run saved or lost, which runs missed, and the summary that lists show."""

from airflow_vanir.ledger.lines import Line, Miss, lines
from airflow_vanir.ledger.misses import Misses
from airflow_vanir.ledger.summary import State, Summariser, Summary, summarise

__all__ = ["Line", "Miss", "Misses", "State", "Summariser", "Summary", "lines", "summarise"]
