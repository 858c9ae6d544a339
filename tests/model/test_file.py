"""The model file: what it holds, how it fails, and that it appears whole or not at all."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import likely
from likely._atomic import locked, replacing
from likely._model import file
from likely._model.file import ModelFile, write_model
from likely._model.records import record, require_array


@record("test.example")
class Shelf:
    places: np.ndarray
    size: int

    def check(self):
        require_array(self.places, np.int64, None, below=self.size)


@pytest.fixture
def path(tmp_path):
    write_model(path := tmp_path / "model.likely", "test", {"shelf": Shelf(np.arange(40), 40)})
    return path


def test_values_come_back_exactly(path):
    plain = {"text": ["007", "é\0"], 7: (None, True, 2**63 + 1, 0.1, float("inf")), "none": {}}
    arrays = [np.arange(6.0).reshape(2, 3).T, np.arange(9)[::2], np.zeros((0, 3)), np.eye(2) > 0]
    frame = pl.DataFrame({"id": ["007", None], "big": [2**53 + 1, 0]})
    write_model(path, "test", [plain, arrays, frame, frame["id"]])
    back = ModelFile(path).content()
    assert back[0] == plain
    for read, written in zip(back[1], arrays, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)
    assert back[2].equals(frame) and back[3].equals(frame["id"], check_names=True)


def test_a_cut_file_a_newer_format_and_another_kind_of_file_are_told_apart(path, monkeypatch):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(likely.LikelyError, match="damaged or incomplete"):
        likely.load(path)
    with monkeypatch.context() as later:
        later.setattr(file, "FORMAT_VERSION", file.FORMAT_VERSION + 1)
        write_model(path, "test", {})
    with pytest.raises(likely.LikelyError, match="newer likely"):
        likely.load(path)
    for content in (b"user,item,rating\nu0,a1,5\n", b"", pickle.dumps({"likely_format": 1})):
        path.write_bytes(content)
        with pytest.raises(likely.LikelyError, match="not a likely model"):
            likely.load(path)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "gone.likely", tmp_path):
        with pytest.raises(likely.LikelyError, match="Cannot open the model"):
            likely.load(path)


def test_no_cut_and_no_flipped_bit_changes_the_content_unnoticed(path):
    whole, refused = path.read_bytes(), 0
    for position, byte in enumerate(whole):
        flipped = whole[:position] + bytes([byte ^ 1 << position % 8]) + whole[position + 1 :]
        for damaged in (whole[:position], flipped):
            path.write_bytes(damaged)
            try:
                shelf = ModelFile(path).content()["shelf"]
            except likely.LikelyError:
                refused += 1
            else:  # the header's own words, which `load` then finds unknown
                assert (shelf.places.tolist(), shelf.size) == (list(range(40)), 40)
    assert refused > 1.95 * len(whole)


def test_an_index_outside_its_array_is_refused_although_the_checksum_is_right(path):
    write_model(path, "test", Shelf(np.array([0, 40]), 40))
    opened = ModelFile(path)
    with pytest.raises(likely.LikelyError, match="damaged"), opened.reporting_damage():
        opened.content()


@pytest.mark.parametrize("kind", ["anomaly", "recommend", "other"])
def test_content_of_another_kind_is_refused(kind, path):
    write_model(path, kind, {"params": {}, "state": Shelf(np.arange(2), 2)})
    with pytest.raises(likely.LikelyError, match="damaged"):
        likely.load(path)


def test_only_declared_records_are_saved(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot hold"):
        write_model(path, "test", {"code": print})
    assert path.read_bytes() == before


KILLED_HALF_WAY = """
import os, pathlib, signal, sys
from likely._model.file import write_model

def write_half(path, data):
    with open(path, "wb") as draft:
        draft.write(data[: len(data) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half
write_model(sys.argv[1], "test", list(range(1000)))
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_kill_in_the_middle_of_a_save_leaves_the_old_model_whole(path):
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, path])
    assert done.returncode == -signal.SIGKILL
    assert path.read_bytes() == before
    write_model(path, "test", "next")
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs root")
def test_a_save_keeps_the_files_owner_and_group(path):
    os.chown(path, 1234, 5678)
    write_model(path, "test", "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_writers_that_hold_the_lock_lose_no_change(path):
    def add_one(_):
        with locked(path):
            write_model(path, "test", ModelFile(path).content() + 1)

    write_model(path, "test", 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert ModelFile(path).content() == 40 and list(path.parent.iterdir()) == [path]


def test_a_writer_that_has_waited_too_long_is_refused(path):
    def wait():
        with locked(path, seconds=0.05):
            pass

    with locked(path), ThreadPoolExecutor(1) as pool:
        assert "still changing" in str(pool.submit(wait).exception())


def test_a_file_may_have_the_longest_legal_name(tmp_path):
    write_model(path := tmp_path / ("😀" * 62 + ".likely"), "test", "whole")
    assert ModelFile(path).content() == "whole"


def test_a_save_keeps_the_files_permissions_and_a_link_to_it(path, tmp_path):
    path.chmod(0o600)
    (link := tmp_path / "current.likely").symlink_to(path)
    write_model(link, "test", "new")
    assert link.is_symlink() and ModelFile(path).content() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_model_and_no_draft(path, tmp_path):
    before = path.read_bytes()
    with pytest.raises(likely.LikelyError, match="No space"), replacing(path) as draft:
        draft.write_bytes(b"half")
        raise OSError(28, "No space left on device")
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_save_to_a_missing_folder_says_so(tmp_path):
    with pytest.raises(likely.LikelyError, match="folder does not exist"):
        write_model(tmp_path / "gone" / "model.likely", "test", {})
