"""AWS clients from the Amazon provider's connections. The provider is imported only when one is wanted."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow_vanir.core.errors import PlatformError
from airflow_vanir.hooks import lookup

if TYPE_CHECKING:
    from airflow_vanir.platforms.emr.aws import Aws

DEFAULT_AWS_CONN_ID = "aws_default"
DEFAULT_EMR_CONN_ID = "emr_default"


@dataclass(frozen=True)
class AwsAccess:
    """The arguments of these names on the Amazon provider's operators."""

    aws_conn_id: str | None = DEFAULT_AWS_CONN_ID
    region_name: str | None = None
    verify: bool | str | None = None
    botocore_config: dict[str, Any] | None = None

    def open(self) -> "Aws":
        """Looks the connection up now: clients may be made on threads that can't use Airflow's task API."""
        from airflow_vanir.platforms.emr.aws import Aws

        try:
            from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
            from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper
            from botocore.config import Config
        except ImportError:
            raise PlatformError("the Amazon provider is missing: install airflow-vanir[amazon]") from None
        hook = AwsBaseHook(self.aws_conn_id)
        hook.conn_config = connection = AwsConnectionWrapper(
            lookup.connection(self.aws_conn_id) if self.aws_conn_id else None,
            self.region_name,
            Config(**self.botocore_config) if self.botocore_config else None,
            self.verify,
        )
        session = cache(lambda: hook.get_session(connection.region_name))

        def client(service: str, region: str | None, config: Any) -> Any:
            return session().client(
                service,
                region_name=region,
                endpoint_url=connection.get_service_endpoint_url(service),
                config=hook.config.merge(config),
                verify=hook.verify,
            )

        return Aws(client)


def emr_defaults(emr_conn_id: str | None) -> dict[str, Any]:
    """The request in an EMR connection, which ``job_flow_overrides`` replaces key by key at the top level."""
    connection = lookup.connection(emr_conn_id) if emr_conn_id else None
    return dict(connection.extra_dejson) if connection else {}
