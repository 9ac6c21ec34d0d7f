"""A full disk leaves what was there, and a path that cannot be written is refused before the work."""

import errno
import os

import lag
import numpy as np
import pytest
import untrained

import dualwire as dw
from dualwire import _cache, _report
from dualwire._export import c, onnx_model
from dualwire._report import page


@pytest.fixture(scope="module")
def controller():
    return untrained.on_window()


def fill_disk(monkeypatch, after=0):
    """There is room for only so many more files."""
    room = iter(range(after))

    def sync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_never_leaves_a_new_header_beside_old_c(controller, tmp_path, monkeypatch):
    for name in ("controller.h", "controller.c"):
        (tmp_path / name).write_text(c._stamp("older") + "older")
    before = contents(tmp_path)
    fill_disk(monkeypatch, after=3)
    with pytest.raises(dw.FileError, match="controller_selftest.c: No space left"):
        dw.export_c(controller, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("write", [dw.Controller.save, dw.export_onnx])
def test_a_full_disk_leaves_no_part_of_a_file(controller, tmp_path, monkeypatch, write):
    fill_disk(monkeypatch)
    with pytest.raises(dw.FileError, match="out: No space left"):
        write(controller, tmp_path / "out")
    assert contents(tmp_path) == {}


def test_a_full_disk_leaves_the_old_report(controller, tmp_path, monkeypatch):
    monkeypatch.setattr(_report, "gather", lambda *_: None)
    monkeypatch.setattr(page, "render", lambda *_: "newer")
    (tmp_path / "page").write_text("older")
    fill_disk(monkeypatch)
    with pytest.raises(dw.FileError, match="page: No space left"):
        dw.report(controller, lag.declare(), tmp_path / "page", progress=False)
    assert contents(tmp_path) == {"page": b"older"}


def test_baselines_that_cannot_be_kept_are_still_used(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALWIRE_CACHE", str(tmp_path))
    monkeypatch.setattr(_cache, "_recent", {})
    fill_disk(monkeypatch)
    with pytest.warns(UserWarning, match="could not be kept.*No space left"):
        found = _cache.kept(lag.declare(), lambda: ({"gain": np.array(3)}, {}), lambda arrays, _: arrays)
    assert (found, contents(tmp_path)) == ({"gain": 3}, {})


@pytest.mark.parametrize("export", [dw.export_c, dw.export_onnx])
@pytest.mark.parametrize(
    ("path", "message"),
    [("file/new/out", "folder"), ("x" * 300, "too long"), ("a\0b", "null character")],
    ids=["under a file", "long", "null"],
)
def test_an_export_refuses_a_bad_path_before_any_work(
    controller, tmp_path, monkeypatch, export, path, message
):
    for module in (c, onnx_model):
        monkeypatch.setattr(module, "translate", lambda *_: pytest.fail("The work began."))
    (tmp_path / "file").touch()
    with pytest.raises(dw.DualwireError, match=message):
        export(controller, tmp_path / path)
