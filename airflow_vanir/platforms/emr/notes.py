"""What the store keeps on an EMR job beside its runs. It is one document, as each costs a request on S3."""

from dataclasses import dataclass, field, replace

from airflow_vanir.platforms.emr.aws import optional
from airflow_vanir.platforms.emr.bounded import promptly
from airflow_vanir.platforms.emr.demand import Application
from airflow_vanir.platforms.emr.offers import Offers
from airflow_vanir.store.base import Store
from airflow_vanir.store.records import decode, encode

FADING = 0.98  # with each run. A month later, twice what is left of a peak still covers it


@dataclass(frozen=True)
class Needs:
    """What the last successful cluster showed, which its request alone does not."""

    applications: tuple[Application, ...] = ()  # of the steps that ran, whoever added them
    core_disk_gib: float | None = None  # the most in use, over all the core nodes

    def after(self, earlier: "Needs") -> "Needs":
        """A light night, or one with no metrics, does not wipe out what a heavy one showed."""
        disk = earlier.core_disk_gib
        if self.core_disk_gib is not None:
            disk = max(self.core_disk_gib, FADING * (disk or 0))
        return replace(self, core_disk_gib=disk)


@dataclass(frozen=True)
class Notes:
    offers: Offers = field(default_factory=Offers)
    needs: Needs = field(default_factory=Needs)


def recall(store: Store, job_name: str) -> Notes:
    """An unreadable store raises: without its needs, a type could be chosen that the job can't start on."""
    text = promptly(lambda: store.get(_key(job_name)))
    return decode(text, Notes) if text else Notes()


def remember(store: Store, job_name: str, offers: Offers | None = None, needs: Needs | None = None) -> None:
    with optional("keeping the prices and the steps' needs"):
        old = recall(store, job_name)
        new = Notes(offers or old.offers, needs.after(old.needs) if needs else old.needs)
        if new != old:
            promptly(lambda: store.put(_key(job_name), encode(new)))


def _key(job_name: str) -> str:
    return f"emr/{job_name}"
