"""Logins that need more than librdkafka's properties, and those that cannot work."""

from typing import Any

from stream_detector.errors import UserError
from stream_detector.settings.kafka import Connection


def login_properties(connection: Connection) -> dict[str, Any]:
    """The client properties that `--msk-iam` stands for; none without it."""
    if connection.msk_iam:
        return _msk_iam(connection.msk_iam)
    given = {key: value.lower() for key, value in connection.kafka.items()}
    if not given.get("security.protocol", "").startswith("sasl"):
        return {}
    mechanism = given.get("sasl.mechanism") or given.get("sasl.mechanisms")
    if mechanism == "aws_msk_iam":
        raise UserError("For Amazon MSK's IAM login, give --msk-iam REGION and no sasl properties.")
    has_tokens = (
        given.get("sasl.oauthbearer.method") == "oidc"
        or given.get("enable.sasl.oauthbearer.unsecure.jwt") == "true"
    )
    if mechanism == "oauthbearer" and not has_tokens:
        raise UserError(
            "OAUTHBEARER needs a source of tokens. Give --kafka sasl.oauthbearer.method=oidc with "
            "sasl.oauthbearer.token.endpoint.url, .client.id and .client.secret, or for Amazon MSK --msk-iam REGION."
        )
    return {}


def _msk_iam(region: str) -> dict[str, Any]:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    def token(_config: str | None = None) -> tuple[str, float]:
        """A signed token, and when it expires in seconds since the epoch."""
        signed, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        return signed, expiry_ms / 1000

    try:
        token()  # the client would only wait, and then report a timeout
    except Exception as error:  # without credentials the signer raises whatever comes first
        raise UserError(
            f"Cannot sign in to Amazon MSK ({type(error).__name__}). Check that AWS credentials can be found."
        ) from None
    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
