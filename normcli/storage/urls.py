"""Parses URLs, so that their credentials stay out of names and messages."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from normcli.messages import escape_text

# A secret key often has unescaped slashes. Only `host:port/` can be mistaken for `key:secret/`,
# and a bucket has no port.
_URL = r"""(?isx)
        (?P<scheme> (?P<bucket>s3|gc?s) | [a-z][a-z0-9+]+ ) ://
        (?: (?P<login> [^/:?]* : (?(bucket)|(?!\d+/)) [^@]* (?:@[^/?]*)? | [^/?]* ) @ )?
        (?P<host> [^/?]* ) /? (?P<path> [^?]* ) \?? (?P<query> .* )"""
_NON_SECRET_OPTIONS = ("endpoint_override", "region", "scheme")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Url(NamedTuple):
    scheme: str
    login: str
    host: str
    path: str  # not percent-decoded: Hive puts %20 into the keys themselves
    query: str

    @classmethod
    def parse(cls, location: str) -> Url:
        match = re.fullmatch(_URL, location)
        assert match
        scheme, *other_fields = (match[name] or "" for name in cls._fields)
        return cls(scheme.lower(), *other_fields)

    def __str__(self) -> str:
        login = self.login and quote(unquote(self.login), safe=":") + "@"
        path, query = self.path and f"/{self.path}", self.query and f"?{self.query}"
        return f"{self.scheme}://{login}{self.host}{path}{query}"

    def join_path(self, name: str) -> Url:
        return self._replace(path=f"{self.path.rstrip('/')}/{name}".lstrip("/"))

    def redact(self, text: str) -> str:
        """Return a library's message `text` with every possible credential of this URL masked."""
        options = (option.partition("=") for option in self.query.split("&"))
        candidates = [
            *self.login.split(":", 1),
            *(value or name for name, _, value in options if name not in _NON_SECRET_OPTIONS),
            *(os.environ.get(name, "") for name in _SECRET_VARIABLES),
        ]
        # Replacing every occurrence of a very short string would only corrupt the text.
        secrets = [
            self.login and f"{self.login}@",
            *(value for value in candidates if len(value) > 3),
        ]
        encoded_forms = {
            form for raw in secrets for form in (raw, unquote(raw), quote(unquote(raw), ":@"))
        }
        for secret in sorted(filter(None, encoded_forms), key=len, reverse=True):
            text = text.replace(secret, "***")
        return escape_text(text.strip().rstrip("."), max_length=400)


def is_url(location: str) -> bool:
    return "://" in location and re.match(_URL, location) is not None


def file_url_to_path(location: str) -> str:
    """Convert a `file://` URL to a path, so that it gets atomic writes like any local file."""
    if "://" not in location:
        return location
    match = re.fullmatch(r"(?:fsspec\+)?(?:file|local)://(?:localhost)?(/.*)", location, re.I)
    return unquote(match[1]) if match else location


def strip_credentials(location: str) -> str:
    """Remove the userinfo and the query of a URL, either of which can carry credentials."""
    return str(Url.parse(location)._replace(login="", query="")) if is_url(location) else location


def format_location(location: str) -> str:
    """Return `location` for use in a message: escaped, and without credentials."""
    return escape_text(strip_credentials(location), max_length=400)
