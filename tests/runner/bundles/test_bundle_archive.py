"""A bundle is a stranger's file: whatever it holds, unpacking stays inside bounds."""

import contextlib
import gzip
import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.bundles import layout
from bytelab.bundles.archive import unpack, write_archive
from bytelab_analysis.errors import InputError

TOP = layout.TOP


def member(name, content=b"", **fields):
    """One member's bytes. Its header may lie."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for key, value in fields.items():
        setattr(info, key, value)
    return info.tobuf(tarfile.PAX_FORMAT) + content + bytes(-len(content) % 512)


INDEX = member(f"{TOP}/bundle.json", b'{"format": 1}')


def refusal(tmp_path, tar):
    (tmp_path / "bundle").write_bytes(gzip.compress(tar + bytes(1024), 1))
    (tmp_path / "a/b").mkdir(parents=True)
    with pytest.raises(InputError) as refused:
        unpack(tmp_path / "bundle", tmp_path / "a/b")
    inside = set((tmp_path / "a/b").rglob("*"))
    assert set(tmp_path.rglob("*")) - inside == {tmp_path / n for n in ("bundle", "a", "a/b")}
    assert not any(path.is_symlink() for path in inside)
    assert str(refused.value).isprintable()
    return str(refused.value)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, out = tmp_path_factory.mktemp("sound"), tmp_path_factory.mktemp("out") / "bundle"
    (folder / "bundle.json").write_text('{"format": 1}')
    (folder / "run").mkdir()
    (folder / "run" / ("é" * 100)).write_text("measured")
    (folder / "closure").mkdir()
    (folder / "closure/nar").write_text("for Nix")
    write_archive(folder, out)
    return gzip.decompress(out.read_bytes())


def test_files_come_back_whole_and_the_closure_stays_packed(sound, tmp_path):
    (tmp_path / "bundle").write_bytes(gzip.compress(sound))
    unpack(tmp_path / "bundle", tmp_path / "out")
    assert (tmp_path / "out/run" / ("é" * 100)).read_text() == "measured"
    assert not (tmp_path / "out/closure").exists()
    with tarfile.open(fileobj=io.BytesIO(sound)) as archive:
        assert {(m.uid, m.uname, m.mtime) for m in archive} == {(0, "", 0)}


HOSTILE = {
    "parent": (member(f"{TOP}/../../x"), "unsafe name"),
    "another folder": (member("../x"), "outside its folder"),
    "escape codes": (member(f"{TOP}/\x1b[2J"), "unsafe name"),
    "symlink": (member(f"{TOP}/run", type=tarfile.SYMTYPE, linkname=".."), "not a plain file"),
    "hard link": (member(f"{TOP}/x", type=tarfile.LNKTYPE, linkname="../x"), "not a plain file"),
    "fifo": (member(f"{TOP}/x", type=tarfile.FIFOTYPE), "not a plain file"),
    "twice": (member(f"{TOP}/x") * 2, "twice"),
    "file as folder": (member(f"{TOP}/x") + member(f"{TOP}/x/y/z"), "in place of its folder"),
    "huge": (member(f"{TOP}/x", size=1 << 40), "limit of 1 GiB"),
    "deep": (member(TOP + "/a" * 13), "12 levels"),
    "long part": (member(f"{TOP}/{'a' * 300}"), "unsafe name"),
    "huge header": (member("x", bytes(1 << 20), type=tarfile.XHDTYPE), "absurd size"),
    "no checksums": (b"", "no SHA256SUMS"),
    "unlisted": (member(f"{TOP}/SHA256SUMS"), "has no checksum"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_member_is_refused_by_name(case, tmp_path):
    tar, message = HOSTILE[case]
    assert message in refusal(tmp_path, INDEX + tar)


@pytest.mark.parametrize("prefix", ["", f"{TOP}/"])
def test_an_absolute_name_is_refused(prefix, tmp_path):
    assert "escaped" in refusal(tmp_path, INDEX + member(f"{prefix}{tmp_path}/escaped"))


def test_files_and_bytes_are_counted_over_the_whole_bundle(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(layout, "MAX_FILES", 50)
    monkeypatch.setattr(layout, "MAX_BYTES", 1024)
    many = b"".join(member(f"{TOP}/{n}/x") for n in range(26))
    assert "limit of 50 files" in refusal(tmp_path_factory.mktemp("many"), INDEX + many)
    large = member(f"{TOP}/a", bytes(600)) + member(f"{TOP}/b", bytes(600))
    assert "limit of 1 KiB" in refusal(tmp_path_factory.mktemp("large"), INDEX + large)


def test_a_bundle_that_replay_would_refuse_is_not_written(tmp_path):
    (tmp_path / "in").joinpath(*"a" * 12).mkdir(parents=True)
    (tmp_path / "in").joinpath(*"a" * 13).touch()
    with pytest.raises(InputError, match="would be refused"):
        write_archive(tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_newer_format_is_refused_before_anything_else_is_read(tmp_path):
    tar = member(f"{TOP}/bundle.json", b'{"format": 3, "gaps": 7}') + member("../x")
    assert "has bundle format 3, and this bytelab reads up to 2; upgrade" in refusal(tmp_path, tar)


def test_a_changed_byte_is_noticed(sound, tmp_path):
    assert "does not match its checksum" in refusal(tmp_path, sound.replace(b"meas", b"Meas"))


@given(data=st.data())
def test_any_damage_gives_a_refusal_or_the_true_content(data, sound, tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    packed = data.draw(st.booleans())
    whole = gzip.compress(sound, mtime=0) if packed else sound
    at = data.draw(st.integers(0, min(len(whole), 5000)))
    damaged = whole[:at] + data.draw(st.binary(max_size=8)) + whole[at + 4 :]
    damaged = damaged[: data.draw(st.none() | st.integers(0, len(whole)))]
    (folder / "bundle").write_bytes(damaged if packed else gzip.compress(damaged))
    with contextlib.suppress(InputError):
        unpack(folder / "bundle", folder / "out")
        assert (folder / "out/run" / ("é" * 100)).read_text() == "measured"
