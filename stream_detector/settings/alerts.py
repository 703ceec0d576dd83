"""The commands that bring alerts to people, and take their answers."""

import getpass
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Final, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stream_detector.settings.base import Duration, Names, Repeated, Settings
from stream_detector.settings.kafka import Connection, TopicName
from stream_detector.settings.metrics import Monitoring

Mark = Literal["seen", "real", "false"]

MAX_NAME: Final = 200
MAX_NOTE: Final = 2000


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def login_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"


def _checked_origin(url: str) -> str:
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc.lower()}"
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in url:
        raise ValueError("expected an address such as https://alerts.example.com")
    if origin != url.lower().rstrip("/"):
        raise ValueError("the console needs a host or port of its own, so leave out the path")
    return origin


def _checked_networks(networks: tuple[str, ...]) -> tuple[str, ...]:
    if any(ip_network(network).prefixlen == 0 for network in networks):
        raise ValueError("that would trust everyone; give the proxy's own address or network")
    return networks


def _split_urls(value: Any) -> Any:
    return value.split() if isinstance(value, str) else value


Origin = Annotated[str, AfterValidator(_checked_origin)]


class AlertTopic(Settings):
    """Alerts"""

    alert_topic: TopicName = Field("alerts", description="Topic for alerts.")


class Watching(Settings):
    """Watch"""

    last: int = Field(20, ge=0, le=1_000_000, description="How many earlier alerts to show first.")
    follow: bool = Field(True, description="Go on showing alerts as they come, until Ctrl-C.")
    only: Names = Field((), description="Show only these streams.")
    open: bool = Field(
        False, description="Show every episode that is open, and stop unless --follow is given."
    )
    since: str | None = Field(
        None, description="Show every alert from this date on, such as 2026-03-01T08:00, or of the last 8h."
    )
    as_json: bool = Field(False, alias="json", description="Print each alert as a line of JSON.")


class OptionalConnection(Connection):
    """Kafka"""

    brokers: Annotated[str, *Connection.model_fields["brokers"].metadata] = Field(
        "", description="HOST:PORT of one or more brokers, separated by commas. Required, except with --test."
    )


class Notifying(Settings):
    """Notify"""

    to: Annotated[Repeated, BeforeValidator(_split_urls)] = Field(
        min_length=1,
        repr=False,
        description="An Apprise URL, such as json://HOST/PATH for a webhook. Repeatable; "
        "in a variable, separate them with spaces.",
    )
    min_severity: Literal["warning", "critical"] = Field(
        "warning", description="The least severity to tell of: warning or critical."
    )
    resolved: bool = Field(True, description="Also tell when an episode ends.")
    console_url: Origin = Field("http://127.0.0.1:8080", description="Where people open the console.")
    test: bool = Field(False, description="Only send a trial message to each receiver.")


class Serving(Settings):
    """Console"""

    port: int = Field(8080, ge=0, le=65535, description="Port of the console. 0 takes any free port.")
    host: str = Field(
        "127.0.0.1",
        min_length=1,
        description="Address to serve it on. Any but loopback needs --password or --trusted-proxy.",
    )
    password: str | None = Field(
        None, min_length=12, repr=False, description="Password that everyone signs in with, under any name."
    )
    trusted_proxy: Annotated[Names, AfterValidator(_checked_networks)] = Field(
        (), description="Address or network of a proxy that signs people in. All others are refused."
    )
    user_header: str = Field(
        "X-Forwarded-User", pattern=r"^[A-Za-z0-9-]+$", description="The header in which it names the user."
    )
    console_url: Origin | None = Field(
        None, description="Where people open the console, if by a name. Other host names are refused."
    )

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not (is_loopback(self.host) or self.password or self.trusted_proxy):
            raise ValueError("A --host that others can reach needs --password or --trusted-proxy")
        return self


class Signing(Settings):
    """Author"""

    author: str | None = Field(
        None, max_length=MAX_NAME, description="Who is answering. Default: your login name."
    )


class Marking(Settings):
    """Mark"""

    cause: str = Field("", max_length=MAX_NAME, description="What was wrong, with real.")
    note: str = Field("", max_length=MAX_NOTE, description="A remark for whoever comes next.")


class Snoozing(Settings):
    """Snooze"""

    stream: Repeated = Field(min_length=1, description="Id of the stream to snooze. Repeatable.")
    length: Duration | Literal["off"] = Field(
        alias="for", description="How long to send no notifications, such as 4h; or off, to end a snooze."
    )


class ServiceMetrics(Settings):
    """Metrics and health"""

    metrics_port: int = Field(
        9109, ge=0, le=65535, description="Port for /metrics, /healthz and /readyz. 0 takes any free port."
    )
    metrics_host: str = Monitoring.model_fields["metrics_host"]  # type: ignore[assignment]

    @property
    def monitoring(self) -> Monitoring:
        return Monitoring.model_construct(self.model_fields_set, **dict(self))


class ConsoleMetrics(ServiceMetrics):
    """Metrics and health"""

    metrics_port: int = Field(
        9110, ge=0, le=65535, description=ServiceMetrics.model_fields["metrics_port"].description
    )
