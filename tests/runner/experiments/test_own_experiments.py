"""A newcomer's experiment file: the example, and the first mistakes that people make."""

import pytest

from bytelab.experiments.catalogue import load_file
from bytelab_analysis.errors import InputError
from folders import ROOT

EXAMPLE = ROOT / "examples/blocks.toml"
HEAD = '[[experiment]]\nname = "mine"\n'


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('[experiment]\nname = "mine"\ncommand = "true"', "[[experiment]]"),
        (HEAD + 'command = "cat *.txt"', "shell = true"),
        (HEAD + 'command = "cat ~/notes"', "shell = true"),
        (HEAD + 'command = "THREADS=2 ./mine"', "`env`"),
    ],
)
def test_a_first_mistake_gets_its_remedy(tmp_path, text, remedy):
    (tmp_path / "my.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        load_file(tmp_path / "my.toml")
    assert remedy in str(caught.value)


def test_the_example_has_a_cell_for_each_block_size():
    [definition] = load_file(EXAMPLE)
    assert [cell.params["block"] for cell, _ in definition.cells] == ["512", "4K", "64K", "1M"]
