"""Decides who may use the console, before any page sees a request."""

import base64
import secrets
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_detector.settings.alerts import MAX_NAME, Serving, is_loopback, login_name

_MAX_FORM_BYTES = 32_768
_ON_EVERY_ANSWER = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, browsers would hide our own forms' Origin
    "Cache-Control": "no-store",
}


class Guard:
    """Middleware. It leaves the name of the person in `request.user`."""

    def __init__(self, app: ASGIApp, options: Serving) -> None:
        self._app, self._options = app, options
        self._proxies = [ip_network(network) for network in options.trusted_proxy]
        self._hosts = {options.host.lower(), urlsplit(options.console_url or "").hostname} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ON_EVERY_ANSWER)
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        try:
            self._check_host(headers.get("host", ""), scope["server"][0])
            scope["user"] = self._user(headers, scope["client"][0])[:MAX_NAME]
            if scope["method"] not in ("GET", "HEAD"):
                self._check_form(headers)
        except HTTPException as refusal:
            app = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
        await app(scope, receive, send_protected)

    def _check_host(self, host: str, own_address: str) -> None:
        """Another site can point its own name at this address, and its pages could then read ours."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            if name in self._hosts or name == own_address or is_loopback(name):
                return
        raise HTTPException(
            400, "This is not the console's host name. Start it with --console-url to allow one."
        )

    def _user(self, headers: Headers, peer: str) -> str:
        options, name = self._options, ""
        if self._proxies:
            address = ip_address(peer)
            address = (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
            if not any(address in network for network in self._proxies):
                raise HTTPException(403, "The console takes requests only from its --trusted-proxy.")
            name = headers.get(options.user_header, "").encode("latin-1").decode(errors="replace")
        if options.password:
            signed_in = _signed_in(headers.get("authorization", ""), options.password)
            name = name or signed_in
        return name or ("unknown" if self._proxies or options.password else login_name())

    def _check_form(self, headers: Headers) -> None:
        """Browsers name the page that sent a form, and no page can change that."""
        host = headers.get("host")
        if headers.get("origin", "") not in (f"http://{host}", f"https://{host}", self._options.console_url):
            raise HTTPException(403, "Only the console's own pages may send it a form.")
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length) > _MAX_FORM_BYTES:
            raise HTTPException(413, "The form is too long.")


def _signed_in(authorization: str, password: str) -> str:
    """The name that came with the right password."""
    with suppress(ValueError):
        name, _, given = base64.b64decode(authorization.partition(" ")[2]).partition(b":")
        if secrets.compare_digest(given, password.encode()):
            return name.decode(errors="replace")
    challenge = {"WWW-Authenticate": 'Basic realm="stream-detector", charset="UTF-8"'}
    raise HTTPException(401, "Sign in with your own name and the console's password.", challenge)
