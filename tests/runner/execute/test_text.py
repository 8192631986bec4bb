"""Whatever text a user writes, the program receives it unchanged."""

import json
import os
import shlex
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bytelab.experiments.catalogue import load_file
from bytelab.measure.cells import MeasureSettings, define
from bytelab.plan import build_plan
from bytelab.run.session import open_session
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Trial

PIECES = [
    *"'\"$`\\;|&(){}*#<>~!@ \n\t=,",
    "@{ms}",
    "@{home}",
    "@{at}",
    "@{xff}",
    "{v}",
    "{scratch}",
]
PIECES += ["$(touch ran)", "a", "-n", "é", os.path.expanduser("~")]
TEXT = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=12
)
# Each writes x, the value, a full stop and NUL.
PLACES = """# don't mind {v}
put() { printf '%s\\0' "$@"; }
put x{v}. "x{v}." 'x{v}.' $'x{v}.' "$(printf %s x{v}.)" "`printf %s x{v}.`" "${unset:-x{v}.}"
put "$(case a in a) printf %s 'x{v}.';; esac)" "x$unset{v}." "$(: $((1<<2)); printf %s "x{v}.")"
put "$(cat <<END
x{v}.
END
)"
cat <<-A <<'B' | head -c -1; put
\tit's {v}
\tA
x{v}.
B
"""


@pytest.fixture(scope="module")
def received(tmp_path_factory):
    """What the command of a definition writes to the file `got`."""
    folder = tmp_path_factory.mktemp("text")
    (folder / "put").write_text('#!/bin/sh\nprintf \'%s\\0\' "$@" "$GIVEN" > got\n')
    (folder / "put").chmod(0o755)
    with open_session() as session, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)

        def run(definition):
            cell = build_plan([definition], rounds=1).cells[0]
            json.dumps([cell.command, cell.name], ensure_ascii=False).encode()
            [sample] = session.executor.run(cell, Trial("1", cell.id, 0))
            assert (sample.status, sample.reason) == ("ok", "")
            assert not Path("ran").exists()
            return [os.fsdecode(word) for word in Path("got").read_bytes().split(b"\0")[:-1]]

        yield run


def from_file(value, **keys):
    def toml(item):
        return json.dumps(item, ensure_ascii=False).replace("\x7f", "\\u007f")

    settings = "".join(f"{key} = {toml(item)}\n" for key, item in keys.items())
    text = f'[[experiment]]\nname = "t"\nmatrix.v = [{toml(value)}]\nenv.GIVEN = "{{v}}"\n'
    Path("t.toml").write_text(text + settings)
    return load_file(Path("t.toml"))[0]


@given(TEXT | st.binary(max_size=6).map(os.fsdecode).filter(lambda text: "\0" not in text))
@example("x@{ms}y")
@example("caf\udce9")
def test_through_measure_with_and_without_a_shell(received, text):
    command = f"./put {shlex.quote(text)}"
    for line, shell in ((command, None), (f"true; {command} | cat", None), (command, "none")):
        assert received(define([line], MeasureSettings(warmup=0, shell=shell)))[0] == text


@given(TEXT)
def test_through_a_matrix_without_a_shell(received, text):
    definition = from_file(text, command="./put {v} @{v} '{v}{{ms}}' {v}{ms}")
    assert received(definition) == [text, f"@{text}", f"{text}{{ms}}", f"{text}100", text]


@given(TEXT)
@example("a b; touch ran")
def test_through_a_matrix_anywhere_in_a_script(received, text):
    try:
        definition = from_file(text, shell=True, command=f"exec > got\n{PLACES}")
    except InputError:
        assert "B" in text.split("\n")
        return
    assert received(definition) == [f"x{text}."] * 12


def test_numbers_lists_and_the_scratch_folder_keep_their_meaning_in_a_script(received):
    script = "./put $(({n} * 2)) {1..{n}} {*v} {*v}2 '{*v}'; test -d {scratch} -a -d '{scratch}'"
    words = received(from_file("a 'b c'", shell=True, command=script, **{"vars.n": 2}))
    assert words[:-1] == ["4", "1", "2", "a", "b c", "a", "b c2", "a 'b c'"]
    with pytest.raises(InputError, match="is not a number"):
        from_file("a[$(touch ran)]", shell=True, command="echo $(({v}))")
