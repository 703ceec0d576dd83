"""Where a message keeps what the model needs, for what its shape alone cannot say."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from stream_detector.settings.base import Names, Settings

FieldName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _checked_url(url: str) -> str:
    if "@" in url:
        raise ValueError("give a user and password with --registry basic.auth.user.info=USER:PASSWORD")
    if not all(part.strip().startswith(("http://", "https://")) for part in url.split(",")):
        raise ValueError("expected a URL such as http://registry:8081")
    return url


class MessageFormat(Settings):
    """Messages"""

    field: dict[FieldName, FieldName] = Field(
        {},
        description="The field that holds a column of the model, as COLUMN=FIELD, "
        "such as temp=motor.temperature. Repeatable.",
    )
    stream_from: Names = Field(
        (),
        description="What names the machine: key, topic, tag-prefix, or one or more fields. "
        "Default: the key, or without one the model's stream column.",
    )
    time_from: Names = Field(
        (),
        description="What gives a row's time: kafka for the message's timestamp, or one or two fields. "
        "Default: the model's time column, else a field with a usual name, else kafka.",
    )
    tag_from: FieldName | None = Field(
        None,
        description="With one tag a message, the field that names the sensor; none for whole rows. "
        "Default: as in the history.",
    )
    value_from: FieldName | None = Field(
        None, description="With one tag a message, the field that holds the reading. Default: value."
    )
    quality_from: FieldName | None = Field(
        None,
        description="The field that marks a reading as bad, which makes it missing; or none. "
        "Default: a field with a usual name, such as quality.",
    )
    rows_from: FieldName | None = Field(
        None,
        description="The field that holds the row, or a list of rows. The rest of a message is not read.",
    )
    schema_registry: Annotated[str, AfterValidator(_checked_url)] | None = Field(
        None, description="URL of the Schema Registry, for Avro or Protobuf. Needs the extra of that name."
    )
    registry: dict[str, Annotated[str, BeforeValidator(str)]] = Field(
        {},
        repr=False,
        description="A property of the registry's client as KEY=VALUE, "
        "such as basic.auth.user.info=USER:PASSWORD. Repeatable.",
    )

    @model_validator(mode="after")
    def _registry_has_a_url(self) -> Self:
        if self.registry and not self.schema_registry:
            raise ValueError("--registry needs --schema-registry URL")
        return self
