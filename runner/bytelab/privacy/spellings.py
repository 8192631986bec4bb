"""The ways in which a secret can be written, each under a label from which it can be made again.

A label is the variable's name, then the number of a part of its value if only that is meant, then
a form unless it stands as it is: `API_TOKEN`, `API_TOKEN:url`, `DATABASE_URL:1`.
"""

import base64
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from bytelab.privacy.variables import is_distinctive, is_secret, secret_parts

LABEL = r"[A-Za-z0-9_.-]+(?::[a-z0-9]+){0,2}"
WORD_BREAK = "\0"  # between the words into which a command line split a secret


def _words(text: str) -> str:
    try:
        return WORD_BREAK.join(shlex.split(text))
    except ValueError:
        return text


_FORMS: dict[str, Callable[[str], str]] = {
    "url": lambda text: quote(os.fsencode(text), safe=""),
    "urlpath": lambda text: quote(os.fsencode(text)),
    "urlform": lambda text: quote_plus(os.fsencode(text)),
    "urllower": lambda text: re.sub("%..", lambda code: code[0].lower(), _FORMS["url"](text)),
    "single": lambda text: text.replace("'", "'\\''"),
    "shlex": lambda text: text.replace("'", "'\"'\"'"),
    "double": lambda text: re.sub(r'["$`\\]', r"\\\g<0>", text),
    "escaped": lambda text: re.sub(r"[^\w@%+=:./#~-]", r"\\\g<0>", text),
    "json": lambda text: json.dumps(text)[1:-1],
    "jsonutf8": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "repr": lambda text: repr(text)[1:-1],
    "bytes": lambda text: repr(os.fsencode(text))[2:-1],
    "printable": lambda text: "".join(c if c.isprintable() else " " for c in text),
    "base64": lambda text: base64.b64encode(os.fsencode(text)).decode().rstrip("="),
    "words": _words,
}


def secret_spellings(environment: Mapping[str, str]) -> dict[str, str]:
    """The label of each text that would give a secret away. The plainest label is chosen."""
    found = [pair for name, value in environment.items() for pair in _of_variable(name, value)]
    found.sort(key=lambda pair: (pair[1].count(":"), pair[1]), reverse=True)
    return dict(found)


def _of_variable(name: str, value: str) -> Iterator[tuple[str, str]]:
    if ":" in name or not re.fullmatch(LABEL, name):  # such as an exported shell function
        return
    secrets = {name: value} if is_secret(name, value) else {}
    for number, part in enumerate(secret_parts(name, value), 1):
        secrets[f"{name}:{number}"] = part
    for label, secret in secrets.items():
        yield secret, label
        for form, write in _FORMS.items():
            if (text := write(secret)) != secret and is_distinctive(text):
                yield text, f"{label}:{form}"


def variable_of(label: str) -> str:
    return label.partition(":")[0]


def spell(label: str) -> str | None:
    """The text for which a label stands in this environment; None if that lacks it."""
    name, *steps = label.split(":")
    if not (text := os.environ.get(name)):
        return None
    for step in steps:
        parts = {str(number): part for number, part in enumerate(secret_parts(name, text), 1)}
        if step not in parts and step not in _FORMS:
            return None
        text = parts[step] if step in parts else _FORMS[step](text)
    return text
