"""Output paths and work directories."""

import errno
import os

import pytest

import hrgx
from hrgx.files import check_writable, claim_work_directory


def test_work_directory_is_exclusive_while_claimed(tmp_path):
    with claim_work_directory(tmp_path / "work") as first:
        (first / "entry").touch()
        with claim_work_directory(tmp_path / "work") as second:
            assert second != first
            (second / "entry").touch()
        assert (first / "entry").exists()
    assert os.listdir(tmp_path) == []


def test_work_directory_keeps_its_contents_after_a_failure(tmp_path):
    def write_and_fail():
        with claim_work_directory(tmp_path / "work") as directory:
            (directory / "entry").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    with claim_work_directory(tmp_path / "work") as directory:
        assert (directory / "entry").exists()
    assert os.listdir(tmp_path) == []


def test_work_directory_on_a_file_system_without_locks(tmp_path, monkeypatch):
    def reject_lock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", reject_lock)
    with claim_work_directory(tmp_path / "work") as directory:
        assert directory == tmp_path / "work"
    assert os.listdir(tmp_path) == []


def test_unwritable_paths_are_rejected(tmp_path, monkeypatch):
    (tmp_path / "loop").symlink_to("loop")
    for path in (tmp_path, tmp_path / "loop", tmp_path / "missing" / "a.nc", tmp_path / ("a" * 300), 3):
        with pytest.raises(hrgx.InputError, match=r"Cannot write|must be a path"):
            check_writable(path)
    (tmp_path / "protected.nc").touch()
    monkeypatch.setattr(os, "access", lambda *arguments: False)  # permission bits do not restrict root
    with pytest.raises(hrgx.InputError, match="read-only"):
        check_writable(tmp_path / "protected.nc")
