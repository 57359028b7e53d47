"""What AWS offers a job: the types of its release and zones, and their prices."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Any, NamedTuple

import msgspec

from airflow_vanir.core.catalogue import catalogue
from airflow_vanir.core.errors import PlatformError
from airflow_vanir.platforms.emr import bounded
from airflow_vanir.platforms.emr.aws import Aws, Json

WEEK = timedelta(days=7)
NIGHT = timedelta(hours=20)  # so that a nightly job always finds it due
MAX_USD = 1e6


class Hardware(NamedTuple):
    vcpus: int
    memory_gib: float  # as EMR lists it, which for most newer types is less than EC2 does
    local_gb: float
    arch: str


@dataclass
class Offers:
    """A part that AWS would not tell us is empty."""

    supported: dict[str, Hardware] = field(default_factory=dict)
    in_zones: list[str] = field(default_factory=list)
    on_demand: dict[str, float] = field(default_factory=dict)
    fees: dict[str, float] = field(default_factory=dict)
    ebs: dict[str, float] = field(default_factory=dict)  # dollars per GiB-month, by volume type
    spot: dict[str, float] = field(default_factory=dict)
    asked: dict[str, tuple[str, datetime]] = field(default_factory=dict)  # by part: about what, and when

    def hardware(self, name: str) -> Hardware | None:
        if name in self.supported or name not in catalogue():
            return self.supported.get(name)
        listed = catalogue()[name]
        return Hardware(listed.vcpus, listed.memory_gib, 0, listed.arch)

    def local_gb(self, name: str) -> float:
        return self.supported[name].local_gb if name in self.supported else 0


class _Product(msgspec.Struct):
    attributes: dict[str, str]


class _Dimension(msgspec.Struct, rename="camel"):
    price_per_unit: dict[str, float]


class _Term(msgspec.Struct, rename="camel"):
    price_dimensions: dict[str, _Dimension]


class _Listed(msgspec.Struct):
    """An item of the Pricing API's list."""

    product: _Product
    terms: dict[str, dict[str, _Term]]

    def on_demand_usd(self) -> Iterator[float]:
        for term in self.terms.get("OnDemand", {}).values():
            yield from (part.price_per_unit.get("USD", 0) for part in term.price_dimensions.values())


class Shopper:
    """Brings a job's offers up to date. A part that can't be refreshed keeps its last answer."""

    def __init__(self, aws: Aws, offers: Offers, request: Json) -> None:
        self._aws, self._offers, self._request = aws, offers, request
        self._instances: Json = request["Instances"]
        self._zones: list[str] | None = None
        self.trouble: dict[str, str] = {}  # why each empty part is empty

    def offers(self, spot_types: Collection[str]) -> Offers:
        offers = self._offers
        place = [self._instances.get(key) for key in ("Ec2SubnetId", "Ec2SubnetIds", "Placement")]
        self._refresh("supported", self._request["ReleaseLabel"], WEEK, self._supported)
        self._refresh("in_zones", place, WEEK, self._in_zones)
        self._refresh("on_demand", None, WEEK, self._on_demand)
        if offers.on_demand:
            self._refresh("fees", None, WEEK, self._fees)
            self._refresh("ebs", None, WEEK, self._ebs)
        if spot_types:
            self._refresh("spot", [place, sorted(spot_types)], NIGHT, lambda: self._spot(spot_types))
        return offers

    def _refresh(self, part: str, about: object, keeps: timedelta, fetch: Callable[[], Any]) -> None:
        question, now = json.dumps([self._aws.region, about]), datetime.now(UTC)
        asked, at = self._offers.asked.get(part, ("", now))
        if asked != question:
            getattr(self._offers, part).clear()
            self._offers.asked.pop(part, None)
        elif now - at < keeps:
            return
        try:
            if not (answer := bounded.from_aws(fetch)):
                raise PlatformError("AWS listed none")
            setattr(self._offers, part, answer)
            self._offers.asked[part] = (question, now)
        except PlatformError as error:
            if not getattr(self._offers, part):
                self.trouble[part] = str(error)

    def _supported(self) -> dict[str, Hardware]:
        release = self._request["ReleaseLabel"]
        listed = self._aws.each(
            "emr", "list_supported_instance_types", "SupportedInstanceTypes", ReleaseLabel=release
        )
        return {
            t["Type"]: Hardware(
                t["VCPU"],
                t["MemoryGB"],
                t.get("StorageGB", 0),
                "arm64" if t["Architecture"] == "AARCH64" else "x86_64",
            )
            for t in listed
        }

    def _in_zones(self) -> list[str]:
        """The types that every zone the cluster may land in has."""
        zones = self._landing_zones()
        only = {"Filters": [{"Name": "location", "Values": zones}]} if zones else {}
        found: dict[str, set[str]] = defaultdict(set)
        for offer in self._aws.each(
            "ec2",
            "describe_instance_type_offerings",
            "InstanceTypeOfferings",
            LocationType="availability-zone" if zones else "region",
            **only,
        ):
            found[offer["InstanceType"]].add(offer["Location"])
        return sorted(name for name, where in found.items() if where >= set(zones))

    def _landing_zones(self) -> list[str]:
        """Empty where the request leaves the zone to EMR."""
        if self._zones is None:
            subnets, zones = _one_or_many(self._instances, "Ec2SubnetId"), []
            if subnets:
                described = self._aws.each("ec2", "describe_subnets", "Subnets", SubnetIds=subnets)
                zones = [subnet["AvailabilityZone"] for subnet in described]
            self._zones = sorted(
                {*zones, *_one_or_many(self._instances.get("Placement", {}), "AvailabilityZone")}
            )
        return self._zones

    def _on_demand(self) -> dict[str, float]:
        plain_linux = {
            "operation": "RunInstances",
            "tenancy": "Shared",
            "capacitystatus": "Used",
            "marketoption": "OnDemand",
        }
        return dict(self._products("AmazonEC2", "instanceType", **plain_linux))

    def _fees(self) -> dict[str, float]:
        return dict(self._products("ElasticMapReduce", "instanceType", softwareType="EMR"))

    def _ebs(self) -> dict[str, float]:
        return dict(self._products("AmazonEC2", "volumeApiName", productFamily="Storage"))

    def _products(self, service: str, named_by: str, **terms: str) -> Iterator[tuple[str, float]]:
        terms["regionCode"] = self._aws.region
        filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in terms.items()]
        for text in self._aws.each(
            "pricing", "get_products", "PriceList", ServiceCode=service, Filters=filters
        ):
            with suppress(msgspec.DecodeError):  # one odd product must not cost all the others
                listed = msgspec.json.decode(text, type=_Listed, strict=False)
                if name := listed.product.attributes.get(named_by):
                    yield from ((name, usd) for usd in listed.on_demand_usd() if 0 < usd < MAX_USD)

    def _spot(self, names: Collection[str]) -> dict[str, float]:
        """The mean over the last day, and over the zones."""
        zones, prices = self._landing_zones(), defaultdict(list)
        for point in self._aws.each(
            "ec2",
            "describe_spot_price_history",
            "SpotPriceHistory",
            InstanceTypes=sorted(set(names) & set(self._offers.in_zones) or names),
            ProductDescriptions=["Linux/UNIX"],
            StartTime=datetime.now(UTC) - timedelta(days=1),
        ):
            if not zones or point["AvailabilityZone"] in zones:
                prices[point["InstanceType"]].append(float(point["SpotPrice"]))
        return {name: fmean(points) for name, points in prices.items()}


def _one_or_many(fields: Json, name: str) -> list[str]:
    return [value for value in (fields.get(name), *fields.get(f"{name}s", ())) if value]
