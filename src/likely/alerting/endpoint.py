"""Requests to one address that the user gave, with a timeout and retries."""

import os
import ssl
import time
from functools import cache
from http import HTTPStatus
from typing import Any

import httpx

from likely.errors import LikelyError

RETRY_PAUSES = (0.5, 2.0, 5.0)  # seconds; enough to ride out a restart
_USUAL_SECONDS = 10.0
_TRANSIENT = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}
_QUOTED_LETTERS = 300


@cache
def _certificates() -> ssl.SSLContext:
    """The system's, or those that SSL_CERT_FILE names."""
    return ssl.create_default_context()


class Endpoint:
    """It follows no redirect and uses no proxy, so no other address is ever contacted.

    `service` is prometheus, alertmanager or webhook. A request that fails raises `failure`.
    """

    def __init__(
        self, service: str, url: str, failure: type[LikelyError], seconds: float = _USUAL_SECONDS
    ) -> None:
        self._timeout = httpx.Timeout(seconds, connect=_USUAL_SECONDS)
        try:
            self.url = httpx.URL(url)
        except httpx.InvalidURL:
            self.url = httpx.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise LikelyError(
                f"The address of the {service} is no URL. Write it as http://localhost:9090."
            )
        # The rest of a URL may be a secret, as with a chat's webhook.
        self.name = f"the {service} at {self.url.scheme}://{self.url.netloc.decode()}"
        self._variable, self._failure = f"LIKELY_{service.upper()}_TOKEN", failure
        token = os.environ.get(self._variable, "").strip()
        if not (token.isascii() and token.isprintable()):
            raise LikelyError(f"{self._variable} holds what no header can. Give the token alone.")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def post(
        self, path: str = "", headers: dict[str, str] | None = None, **body: Any
    ) -> httpx.Response:
        url = self.url.copy_with(path=self.url.path.rstrip("/") + path) if path else self.url
        with httpx.Client(timeout=self._timeout, trust_env=False, verify=_certificates()) as client:
            for pause in (*RETRY_PAUSES, None):
                try:
                    reply = client.post(url, headers=self._headers | (headers or {}), **body)
                except httpx.HTTPError as error:
                    cause = f"Cannot reach {self.name}: {str(error) or 'no answer in time'}."
                    cause += " Check the address, and that it runs."
                else:
                    if reply.is_success:
                        return reply
                    cause = self._refusal(reply)
                    if not reply.is_server_error and reply.status_code not in _TRANSIENT:
                        break
                if pause is not None:
                    time.sleep(pause)
        raise self._failure(cause)

    def _refusal(self, reply: httpx.Response) -> str:
        said = " ".join(reply.text.split())[:_QUOTED_LETTERS]
        cause = f"{self.name[0].upper()}{self.name[1:]} answered {reply.status_code}"
        if reply.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return f"{cause}. Put a token that it accepts in {self._variable}."
        if reply.is_redirect:
            return f"{cause}, a redirect. Give the address that it leads to."
        return f"{cause}: {said}" if said else f"{cause}."
