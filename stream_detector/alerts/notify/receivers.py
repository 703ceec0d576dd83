"""Where notifications go. A receiver's URL holds secrets, so no part of it is ever shown or stored."""

import hashlib
import logging
import re

from apprise import Apprise, AppriseAsset, NotifyFormat

from stream_detector.alerts.notify.messages import Notification
from stream_detector.errors import UserError

_STATUS = re.compile(r"error=(\d{3})\b")
_TALKATIVE = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")  # their logs quote URLs


class NotSent(Exception):
    """Its text says why, and holds nothing of the URL."""


class Receiver:
    def __init__(self, number: int, url: str) -> None:
        for name in _TALKATIVE:
            logging.getLogger(name).propagate = False
            logging.getLogger(name).addHandler(logging.NullHandler())
        asset = AppriseAsset(
            app_id="stream-detector",
            app_desc="stream-detector",
            app_url="",
            image_url_mask="",
            image_url_logo="",
        )
        service = Apprise.instantiate(url, asset)
        if service is None:
            raise UserError(
                f"--to: receiver {number} is not a URL that Apprise can use. A webhook is json://HOST/PATH, or "
                "jsons:// with TLS, and mail is mailtos://USER:PASSWORD@HOST?to=ADDRESS."
            )
        self._apprise = Apprise(service, asset)
        self.name = f"{number} ({service.service_name})"
        # A slow hash, since the id is stored in Kafka and the URL may hold a short password.
        self.id = hashlib.scrypt(url.encode(), salt=b"stream-detector", n=2**14, r=8, p=1, dklen=8).hex()

    def send(self, notification: Notification) -> None:
        """Declared as plain text, it is escaped for a service that reads HTML or Markdown."""
        title, body, tone = notification
        with self._apprise.notify(body, title, tone, body_format=NotifyFormat.TEXT) as result:
            if not result:
                status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
                raise NotSent(f"it answered {status[1]}" if status else "it cannot be reached, or refused")


def receivers_of(urls: tuple[str, ...]) -> list[Receiver]:
    return [Receiver(number, url) for number, url in enumerate(dict.fromkeys(urls), 1)]
