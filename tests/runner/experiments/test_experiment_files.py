import codecs
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from authoring import define, write_experiment
from bytelab.experiments import catalogue, narrow, template
from bytelab_analysis.errors import InputError
from bytelab_analysis.units import format_size, size_or_none

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20) | st.text(
    "'\"$`\\;|&(){}* \n", max_size=10
)


def names(definitions):
    return [cell.name for definition in definitions for cell, _ in definition.cells]


def test_named_cells_are_multiplied_by_the_matrix(tmp_path):
    body = """matrix = { size = ["4K", "1M"], fast = [true] }
exclude = [{ name = "b", size = 1048576 }]
cell = [{ name = "a", vars.how = "-x -y" }, { name = "b", vars.how = "" }]"""
    [definition] = define(tmp_path, body, command="cat {*how} {size} | wc")
    assert [(cell.name, cell.command) for cell, _ in definition.cells] == [
        ("a,size=4K,fast=true", [["cat", "-x", "-y", "4K"], ["wc"]]),
        ("a,size=1M,fast=true", [["cat", "-x", "-y", "1M"], ["wc"]]),
        ("b,size=4K,fast=true", [["cat", "4K"], ["wc"]]),
    ]


def test_a_var_can_have_a_value_for_each_value_of_a_parameter(tmp_path):
    body = """matrix.size = ["4K", "1M"]
vars.how = { size = { 4096 = "-s {size}", 1M = "" } }"""
    [definition] = define(tmp_path, body, command="cat {*how}")
    assert [cell.command for cell, _ in definition.cells] == [[["cat", "-s", "4K"]], [["cat"]]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('vars.how = { tongue = { c = "" } }', "vars.how: unknown parameter 'tongue'"),
        ('vars.how = { name = { c = "" } }', "vars.how: give it a value for name 'rust'"),
        ("vars.how = {}", "vars"),
        ('languages.task = { C = "c", Rust = "rsut" }', "languages: no cell is named 'rsut'"),
        ('languages.task = { C = "c" }', "languages"),
    ],
)
def test_a_choice_or_a_row_of_languages_that_fits_no_cell_is_refused(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        define(tmp_path, body + '\ncell = [{ name = "c" }, { name = "rust" }]', command="true")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: (text + "\n \n\n").encode(),
        lambda text: text.replace('"64M"', '"64 MiB"').encode(),
        lambda text: text.replace('"64M"', "0x4000000").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, save):
    path = write_experiment(
        tmp_path, 'title = "Débit"\nmatrix.n = [1, 2]', command="ls", bytes="64M"
    )
    expected = catalogue.load_file(path)
    path.write_bytes(save(path.read_text()))
    assert catalogue.load_file(path) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('comand = "ls"', "unknown key 'comand'; did you mean 'command'?"),
        ('command = "ls"\ntimer = "wal"', "timer: unknown value 'wal'; did you mean 'wall'?"),
        ('command = "ls {sise}"\nmatrix.size = [1]', "{sise}; did you mean 'size'?"),
        ('command = "ls"\nplacement = "sibbling"', "did you mean 'sibling'?"),
        ('command = "ls"\nbaseline = "olf"\ncell = [{ name = "old" }]', "did you mean 'old'?"),
        ('command = "ls"\ncell = [{ name = "a", chek = "" }]', "cell[0]: unknown key 'chek'"),
        ('command = "ls"\nbytes = "lots"', "bytes: 'lots' is not a size"),
        ('command = "ls"\nmatrix.n = ["1K", 1024]', "appears twice"),
        ('command = "ls"\nmatrix.n = 3', "matrix.n: must be a list"),
        ('command = "ls > x"', "set shell = true"),
        ('command = "ls \'x"', "No closing quotation"),
        ('command = "ls |"', "a stage of the pipeline is empty"),
        ("", "has no command"),
        ("command = ", "line 3"),
        ("vars.x = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, body, message):
    with pytest.raises(InputError, match=r"trial\.toml") as caught:
        define(tmp_path, body)
    assert message in str(caught.value)


def test_a_typo_exits_2_without_a_traceback(bytelab, tmp_path):
    done = bytelab("run", write_experiment(tmp_path, comand="ls"), status=2)
    assert "did you mean 'command'?" in done.stderr


def test_a_huge_matrix_is_refused_before_it_is_expanded(tmp_path):
    body = "".join(f"matrix.k{i} = {list(range(100))}\n" for i in range(10))
    began = time.process_time()
    with pytest.raises(InputError, match="the limit is 10,000"):
        define(tmp_path, body, command="ls")
    assert time.process_time() - began < 5  # expanding it would never end


def test_where_keeps_matching_cells_however_sizes_are_spelt():
    sizes = catalogue.resolve(["pipe-sizes-write"])
    kept = narrow.where(sizes, ["pipe=65536", "buffer=4KiB", "buffer=1m"])
    assert names(kept) == ["pipe=64K,buffer=4K", "pipe=64K,buffer=1M"]
    with pytest.raises(InputError, match="did you mean 'buffer'"):
        narrow.where(sizes, ["bufer=4K"])


def test_the_lab_s_experiments_start_with_their_family_and_their_ceilings_exist():
    definitions = catalogue.builtin()
    cells = [cell for definition in definitions for cell, _ in definition.cells]
    assert all(d.experiment.name.startswith(d.experiment.family) for d in definitions)
    assert {cell.ceiling for cell in cells} - {f"{c.experiment}/{c.name}" for c in cells} == {""}


@given(TEXT)
def test_a_value_stays_one_word(value):
    assert template.fill_pipeline("a -x={v} '|' | b", {"v": value}) == [
        ["a", f"-x={value}", "|"],
        ["b"],
    ]


@given(TEXT)
def test_a_value_stays_text_in_a_shell_script(value):
    script = """true # don't\nprintf '%s\\0' x{v}. "x{v}." 'x{v}.' "$(printf %s x{v}.)" """
    [words] = template.fill_shell(script, {"v": value})
    assert subprocess.check_output(words) == f"x{value}.\0".encode() * 4


@given(TEXT)
def test_any_command_is_either_parsed_or_refused(command):
    try:
        stages = template.fill_pipeline(command, {})
    except ValueError:
        return
    assert all(words and words[0] for words in stages)


@given(st.integers(0, 1 << 50), st.sampled_from([1, 1 << 10, 1 << 20]))
def test_sizes_survive_printing(number, unit):
    size = number * unit
    assert size_or_none(format_size(size).replace(",", "")) == size_or_none(hex(size)) == size
