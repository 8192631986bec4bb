"""What counts as private, and that tokens give it back. Every secret here is made up."""

import base64
import json
import os
import shlex
import stat
import subprocess
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bytelab.bundles.redacting import redact_patch
from bytelab.install import lab
from bytelab.privacy import redact, scrub, tokens
from bytelab.privacy.planning import Concealer, guest_variables, shell_word
from bytelab_analysis.document.to_markdown import plain
from bytelab_analysis.model import Cell

SECRET = "madeup-Zq7xK2pLw9Rt4Vb8"
AWKWARD = "made up/'Zq7x\"K2$p&é"
KEY = """-----BEGIN PRIVATE KEY-----
MadeUpLine1Zq7xK2pL
MadeUpLine2w9Rt4Vb8
-----END PRIVATE KEY-----"""


@pytest.mark.parametrize(
    ("name", "value", "private"),
    [
        ("API_TOKEN", SECRET, SECRET),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("MYSQL_PWD", "swordfish", "swordfish"),
        ("STRIPE_KEY", SECRET, SECRET),
        ("AWS_SECRET_ACCESS_KEY", "/Zq7xK2/pLw9Rt4Vb8", "/Zq7xK2/pLw9Rt4Vb8"),
        ("ANYTHING", "ghp_MadeUp0Zq7xK2pLw9Rt4Vb8", "ghp_MadeUp0Zq7xK2pLw9Rt4Vb8"),
        ("DATABASE_URL", "postgres://app:Zq7%40xK2@db.invalid/app", "Zq7%40xK2"),
        ("DATABASE_URL", "postgres://app:Zq7%40xK2@db.invalid/app", "Zq7@xK2"),
        ("DATABASE_URL", "postgres://app:pw@db.invalid/app", "app:pw@"),
        ("REDIS_URL", f"redis://:{SECRET}@db.invalid", SECRET),
        ("https_proxy", f"me:{SECRET}@proxy.invalid:3128", SECRET),
        ("REMOTE", f"https://{SECRET}@git.invalid/a", SECRET),
        ("SENTRY_DSN", "https://madeUp8812x@errors.invalid/1", "madeUp8812x"),
        ("CONNECTION", f"Server=db;Password={SECRET};", SECRET),
        ("DEPLOY", KEY, "MadeUpLine2w9Rt4Vb8"),
    ],
)
def test_a_secret_is_scrubbed_and_its_token_gives_it_back(monkeypatch, name, value, private):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it holds the parameters too
    monkeypatch.setenv(name, value)
    for text in (f"x{private}y", f"cannot use {value}: no"):
        planned = Concealer().tokenised(text)
        assert private not in scrub(text) + planned
        assert name in scrub(text)
        assert tokens.fill(planned, {}) == text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "1"),
        ("HIDE_SECRETS", "true"),
        ("DB_PASSWORD", "test"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Zq7xK2/agent.123"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/nowhere/account.json"),
        ("GIT_AUTHOR_NAME", "Some Body 3rd"),
        ("TOKENIZERS_PARALLELISM", "disabled-for-now"),
        ("MAX_TOKENS", "100000"),
        ("SORT_KEY", "timestamp"),
        ("TOKEN_URL", "https://login.invalid/oauth2/token"),
        ("REGISTRY", "https://npm.invalid:8443/@scope/name"),
        ("IMAGE", "debian:bookworm@sha256:0123abcd"),
    ],
)
def test_an_ordinary_value_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert redact(f"run {value} now") == f"run {value} now"


@pytest.mark.parametrize(
    "write",
    [quote, quote_plus, shlex.quote, json.dumps, repr, lambda s: base64.b64encode(s.encode())],
)
def test_a_quoted_or_encoded_secret_is_found(monkeypatch, write):
    monkeypatch.setenv("DB_PASSWORD", AWKWARD)
    text = os.fsdecode(write(AWKWARD))
    assert scrub(text).strip("'\"=") == "<from DB_PASSWORD>"
    planned = Concealer().tokenised(text)
    assert planned.strip("'\"=").startswith("@{secret:DB_PASSWORD:")
    assert tokens.fill(planned, {}) == text


@pytest.mark.parametrize("piece", [SECRET[:10], SECRET[:15], SECRET[-9:], SECRET[4:18]])
def test_what_is_left_of_a_secret_that_was_cut_goes_too(monkeypatch, piece):
    monkeypatch.setenv("API_TOKEN", SECRET)
    assert scrub(f"bad: {piece}...") == "bad: <from API_TOKEN>..."


def test_a_word_that_a_secret_begins_with_stays(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "benchmark-Zq7xK2pL")
    assert scrub("the benchmark failed") == "the benchmark failed"


PIECES = [SECRET, AWKWARD, "/home/someone", "@{secret:API_TOKEN}", "@{home}", "\udcff", *"@{}/ a'"]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_comes_back_from_its_tokens(text):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("API_TOKEN", SECRET), ("A_PASS", AWKWARD), ("HOME", "/home/someone")):
            patch.setenv(name, value)
        planned = Concealer().tokenised(tokens.literal(text))
        assert "Zq7x" not in planned + scrub(text) + shell_word(text)
        assert tokens.fill(planned, {"home": "/home/someone"}) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20))
def test_any_value_of_a_secret_is_hidden_and_comes_back(tail):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("API_TOKEN", value := SECRET + tail)
        assert scrub(value) == "${API_TOKEN}"
        assert tokens.fill(Concealer().tokenised(tokens.literal(value)), {}) == value


def test_a_line_for_others_takes_their_own_values(monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    monkeypatch.setenv("HOME", "/home/someone")
    line = f"printf %s {shell_word(f'make T={SECRET} -I/home/someone/x')}"
    theirs = os.environ | {"API_TOKEN": "other", "HOME": "/h"}
    assert subprocess.check_output(["sh", "-c", line], env=theirs) == b"make T=other -I/h/x"


def test_a_counted_guest_gets_only_the_secrets_that_its_cells_name(monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    monkeypatch.setenv("A_PASS", AWKWARD)
    cell = Concealer().cell(Cell("e", "c", {}, [["echo", SECRET]], cwd="/"))
    assert guest_variables([cell]) == {"API_TOKEN": SECRET}


@pytest.mark.parametrize(
    ("home", "text", "clean"),
    [
        ("/home/me", "-I/home/me/x file:///home/me, in /home/me.", "-I~/x file://~, in ~."),
        ("/home/me", "%2Fhome%2Fme%2Fx", "~%2Fx"),
        ("/home/me", "/home/meg /home/me.old", "/home/meg /home/me.old"),
        ("/app", "-I/app/x file:///app /usr/app/x", "-I~/x file://~ /usr/app/x"),
        ("/", "/usr/bin", "/usr/bin"),
    ],
)
def test_the_home_path_goes_from_inside_words(monkeypatch, home, text, clean):
    monkeypatch.setenv("HOME", home)
    assert redact(text) == clean


def test_the_home_path_goes_by_either_end_of_a_link(tmp_path, monkeypatch):
    real, linked = tmp_path / "disk/me", tmp_path / "homes/me"
    real.mkdir(parents=True)
    linked.parent.symlink_to("disk")
    for home in (real, linked):
        monkeypatch.setenv("HOME", str(home))
        assert redact(f"{real}/a -L{linked}/b") == "~/a -L~/b"
    assert tokens.fill(Concealer().tokenised(f"{real}/a"), {}) == f"{real}/a"


def test_a_patch_is_redacted_if_it_then_still_applies(monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    head, secret = b"--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n", SECRET.encode()
    assert redact_patch(head + b" a\n+" + secret, b"") == head + b" a\n+${API_TOKEN}"
    assert redact_patch(head + b" " + secret + b"\n+a", b"") is None
    assert redact_patch(b"GIT binary patch\n", b"+\0" + secret) is None


def test_the_cache_is_its_owners_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "new"))
    assert stat.S_IMODE(lab.cache_dir().stat().st_mode) == 0o700
    lab.cache_dir().chmod(0o755)
    assert stat.S_IMODE(lab.cache_dir().stat().st_mode) == 0o700
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert lab.cache_dir() == tmp_path / "file/bytelab"


@pytest.mark.parametrize("word", ["@name", "@org/team", "#12", "owner/repo#12", "GH-12", "gh-12"])
def test_mentions_and_references_stay_text_once_rendered(word):
    shown = MarkdownIt().render(plain(f"by {word}, ({word})"))
    assert word not in shown
    assert shown.replace("\u200b", "") == f"<p>by {word}, ({word})</p>\n"
