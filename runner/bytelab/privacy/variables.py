"""Tells which environment variables hold a secret, and which parts of their values are one."""

import os
import re
from urllib.parse import unquote

# A secret that an experiment file spells out is held in a variable whose name begins like this.
DECLARED = "BYTELAB_SECRET_"

_SURE_WORD = r"(?:token|secret|passw(?:or)?d|passphrase|credential|(?:api|access|private)_?key)s?"
_SURE_NAME = re.compile(rf"{_SURE_WORD}(?![a-z])|(?:_|^|ssh|db)pass$|_pwd?$", re.I)
_LIKELY_NAME = re.compile(
    r"(?<![a-z])(?:key|pass|pat|o?auth|authorization|bearer|jwt|cookie|creds|salt|webhook|dsn)"
    r"(?![a-z])",
    re.I,
)
# Such a variable says where a secret is, or how it is used.
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|sock|socket|name|user|username|type|method|mode|host|endpoint|helper"
    r"|provider|backend|command|cmd|limit|count|size|length|ttl|timeout)$|^GIT_CONFIG_KEY_",
    re.I,
)
_ISSUED = re.compile(
    r"(?<![\w-])(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|pypi-)"
    r"(?=[\w-]*\d)[\w-]{20,}|\bAKIA[A-Z0-9]{16}\b|\beyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"
)
_LOGIN = re.compile(r"(?:://|^(?=[\w.-]+:[^/]))([^\s/:@]*):([^\s/]+|[^\s@]+)@(?=[\w\[/])")
_LOGIN_BY_TOKEN = re.compile(r"://([^\s/:@]{16,}|(?=[^@/]*\d)[^\s/:@]{10,}):?@")
_SETTING = re.compile(
    rf"""(?:{_SURE_WORD}|(?<![a-z])(?:pwd|sig)|accountkey)"?(?:=|":\s*)["']?([^\s&;"']+)"""
    r"|\b(?:bearer|basic) ([\w.~+/=-]{8,})",
    re.I,
)
_ASSIGNMENT = re.compile(r"""\b([\w.-]{1,60})["']?[ \t]*[=:][ \t]*(["']?)([^\s"',;]+)""")
_ELEMENT = re.compile(r"<([\w.:-]{1,60})>\s*([^\s<]+)\s*</")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_DEFAULTS = re.compile(
    r"password|postgres|changeme|disabled|required|optional|localhost|undefined|anonymous", re.I
)
_ARMOUR = re.compile(r"-----[A-Z0-9 ]+-----")


def is_secret(name: str, value: str) -> bool:
    """Whether the whole value is one. Ordinary values are not, whatever the variable is called."""
    value = value.strip()
    if "PRIVATE KEY-----" in value or _ISSUED.fullmatch(value):
        return True
    name = name.removeprefix(DECLARED)
    if _ABOUT_A_SECRET.search(name) or _is_path(value):
        return False
    if re.match(r"\w+://", value) and re.search("(?i)_ur[il]$|dsn$", name):
        return "webhook" in name.lower() or ("secret" in name.lower() and "@" not in value)
    if _SURE_NAME.search(name):
        return is_distinctive(value)
    is_phrase = re.fullmatch(r"[a-z_.-]{,15}|\d{,15}|.{,7}", value)
    return bool(_LIKELY_NAME.search(name)) and not is_phrase and is_distinctive(value)


def is_distinctive(value: str) -> bool:
    """Whether it could be replaced wherever it stands without harm to ordinary text."""
    if _WORD.fullmatch(value) or re.fullmatch(r"[\d.]+", value):
        return len(value) >= 8 and not _DEFAULTS.fullmatch(value)
    return len(value) >= 6


def secret_parts(name: str, value: str) -> list[str]:
    """What is secret by itself within a value: a URL's password, or a line of a key."""
    parts = []
    for login in _LOGIN.finditer(value):
        # A password such as `test` is known only by its place after the user's name.
        user, password = login.groups()
        if not re.fullmatch(r"\d+/.*", password) and not re.match(r"sha\d+:", value[login.end() :]):
            parts.append(password if is_distinctive(password) else f"{user}:{password}@")
            parts += [user] if len(user) >= 20 else []
    found = _LOGIN_BY_TOKEN.findall(value) + _ISSUED.findall(value)
    found += [setting or header for setting, header in _SETTING.findall(value)]
    if is_secret(name, value):
        lines = [line.strip() for line in value.splitlines()]
        found += [line for line in lines if not _ARMOUR.fullmatch(line)]
        found += re.findall(r"^[\w.@-]+:(?!//)(\S+)$", value)  # user:password
    parts += [part for part in found if is_distinctive(part) and not _is_path(part)]
    decoded = [plain for part in parts if is_distinctive(plain := unquote(part))]
    return [part for part in dict.fromkeys(parts + decoded) if part != value and part[0] != "$"]


def holds_credential(text: str, with_settings: bool, is_code: bool) -> bool:
    """Whether a file's text holds an issued token or, `with_settings`, sets a password.

    In code only a quoted value counts, or one of a variable in capitals: others are expressions.
    """
    if _ISSUED.search(text):
        return True
    if not with_settings:
        return False
    values = [login[2] for login in _LOGIN.finditer(text) if login[0].startswith("://")]
    values += [
        value
        for name, quote, value in _ASSIGNMENT.findall(text)
        if _SURE_NAME.search(name) and is_secret(name, value)
        if quote or name.isupper() or not is_code
    ]
    values += [value for name, value in _ELEMENT.findall(text) if _SURE_NAME.search(name)]
    return any(is_distinctive(v) and not re.search(r"^[$%<]|[({\[]|^[\d.]+$", v) for v in values)


def declare(name: str, value: str) -> None:
    """Makes a secret that an experiment file gives to a command known like the environment's."""
    stem = DECLARED + re.sub(r"\W", "_", name, flags=re.ASCII)
    holder, number = stem, 1
    while os.environ.setdefault(holder, value) != value:
        number += 1
        holder = f"{DECLARED}{number}_{stem.removeprefix(DECLARED)}"


def _is_path(value: str) -> bool:
    """A key in base64 can begin with a slash too."""
    if not re.fullmatch(r"[\w@ .~/+-]+", value) or "/" not in value:
        return False
    if value.startswith(("~/", "./", "../")) or re.search(r"\.[a-z]{2,5}$", value):
        return True
    top = value.split("/")[1]
    return value.startswith("/") and bool(top) and os.path.isdir(f"/{top}")
