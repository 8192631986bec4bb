"""Tells which files look private, by their names or by what they hold."""

import mmap
import os
import re
from collections.abc import Iterable

from bytelab.privacy.home import home, real_home
from bytelab.privacy.spellings import secret_spellings, variable_of
from bytelab.privacy.variables import holds_credential

GUESSABLE_BYTES = 64 << 10  # the digest of a private file up to this size could give it away
_SETTINGS_BYTES = 16 << 10  # a longer text is data, in which `token: x` means something else
_SEARCHED_BYTES = 256 << 10  # of a text, for tokens that the environment does not hold
REPLAYS = "bytelab-replay-"  # begins the name of the folder that holds a replay's carried files

_NAME = re.compile(
    r"/\.(ssh|gnupg|aws|azure|kube|docker|password-store|secrets?)(/|$)|/\.git/config$"
    r"|^/(var/)?run/(secrets|credentials)/|^/etc/(g?shadow|ssh/|ssl/private/)|/secrets/"
    r"|/(\.env(rc|[._-][^/]*)?|[^/]*\.env|[._]netrc|\.(pgpass|npmrc|pypirc|htpasswd|my\.cnf|s3cfg)"
    r"|\.git-credentials|\.\w+_history|id_(rsa|dsa|ecdsa|ed25519)[^/]*|kubeconfig"
    r"|[^/]*\.(key|p12|pfx|jks|keystore|kdbx|ppk|keytab|tfstate|tfvars|ovpn)"
    r"|([^/]*[._-])?(credentials?|secrets?|passw(or)?ds?|token|api[_-]?key|cookies"
    r"|service[_-]account)(\.(txt|json|ya?ml|toml|ini|cfg|conf|csv|xml|sqlite))?)$",
    re.I,
)
# Installers put programs and modules into these dot-folders of the home folder.
_INSTALLED_AT_HOME = re.compile(r"/\.(local/(bin|lib)|cargo/bin|venvs?|virtualenvs|conda/envs)/")
_PACKAGE = re.compile(r"/(site-packages|dist-packages|node_modules)/")
_SOURCE = re.compile(r"\.(py|[cm]?js|ts|rb|p[lm]|php|lua|c|cc|cpp|h|hpp|rs|go|java)$")
_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)+[\w+/:= -]{9}")
_OTHER_KEY = re.compile(rb"AGE-SECRET-KEY-1[A-Z0-9]{20}|^PuTTY-User-Key-File-")


def private_by_name(path: str) -> str:
    """Says why a full path looks private, or returns an empty text."""
    if _NAME.search(path) and not _PACKAGE.search(path):
        return "its name is that of a key or a credential"
    for folder in (home(), real_home()):
        rest = path.removeprefix(folder)
        hidden = path.startswith(f"{folder}/.") and f"/{REPLAYS}" not in rest
        if hidden and not _INSTALLED_AT_HOME.match(f"{rest}/"):
            return "it is among the dot-files of the home folder"
    return ""


class FileJudge:
    """Judges files for the present environment. `links` are those that led to the files."""

    def __init__(self, links: Iterable[str] = ()) -> None:
        spellings = secret_spellings(os.environ).items()
        self._secrets = {os.fsencode(text): variable_of(label) for text, label in spellings}
        self._behind = tuple(f"{os.path.realpath(p)}/" for p in links if private_by_name(p))

    def by_name(self, path: str) -> str:
        if f"{path}/".startswith(self._behind):
            return "it was reached through a link with a private name"
        return private_by_name(path)

    def by_content(self, path: str) -> str:
        try:
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_nlink > 1 and _has_private_name(status):
                    return "it is a hard link to a dot-file of the home folder"
                if not status.st_size:
                    return ""
                with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                    return self._holds(path, content)
        except OSError:
            return "it could not be searched for secrets"

    def _holds(self, path: str, content: mmap.mmap) -> str:
        for secret, name in self._secrets.items():
            if content.find(secret) >= 0:
                return f"it holds the value of {name}"
        start = content[:_SEARCHED_BYTES]
        if _KEY.search(content) or _OTHER_KEY.search(start):
            return "it holds a private key"
        if b"\0" in start or _PACKAGE.search(path):
            return ""
        is_code = bool(_SOURCE.search(path)) or start.startswith(b"#!")
        if holds_credential(os.fsdecode(start), len(content) <= _SETTINGS_BYTES, is_code):
            return "it holds a password or a token"
        return ""


def _has_private_name(status: os.stat_result) -> bool:
    import glob  # guests seldom get here, and load modules slowly

    names = (glob.glob(f"{glob.escape(home())}/{part}") for part in (".*", ".*/*", ".config/*/*"))
    return any(
        os.path.samestat(status, os.lstat(path)) and private_by_name(path)
        for found in names
        for path in found
    )
