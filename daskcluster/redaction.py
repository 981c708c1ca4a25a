"""Keeps the credentials that a URL may carry out of results, logs and messages."""

import re
from typing import Any

# Greedy up to the last "@", as keys are pasted unescaped and may hold "/" or "@" themselves.
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@'\"]*:(?!:)(?:\S*|[^/@\n]*)|[^\s/'\"]+)@")
# Outside HTTP, a "?" with no "=" after it is a glob's wildcard, not a signature.
_QUERY = re.compile(r"(https?://[^?\n]*|://[^?\n]*(?=\?[^\s'\"]*=))\?[^\s'\"]+", re.IGNORECASE)
# As in PostgreSQL's connection strings.
_PASSWORD = re.compile(r"(\bpassword\s*=\s*)('(?:[^'\\]|\\.)*'|[^\s'\"]+)", re.IGNORECASE)


def redact(text: str) -> str:
    """The text with the user, password and query of every URL in it hidden, and any `password=`."""
    text = _QUERY.sub(r"\1?***", _USER_AND_PASSWORD.sub("***@", text))
    return _PASSWORD.sub(r"\1***", text)


def redact_all(value: Any) -> Any:
    """`redact` for every string in a JSON value."""
    if isinstance(value, dict):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return redact(value) if isinstance(value, str) else value
