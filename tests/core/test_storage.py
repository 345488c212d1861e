from pathlib import Path

import pytest

from neurojam.core import InputError, storage


@pytest.mark.parametrize("n_refusals", [2, 3])
def test_a_file_that_windows_finds_open_is_replaced_later_or_kept(
    tmp_path, monkeypatch, n_refusals
):
    (path := tmp_path / "file").write_bytes(b"old")
    refusals, replace = [PermissionError(13, "It is in use")] * n_refusals, Path.replace

    def refusing(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(storage, "REPLACE_RETRIES", 2)
    monkeypatch.setattr(Path, "replace", refusing)
    if n_refusals > 2:
        with pytest.raises(InputError, match="It is in use"):
            storage.write_atomically(path, b"new")
    else:
        storage.write_atomically(path, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [
        b"old" if n_refusals > 2 else b"new"
    ]
