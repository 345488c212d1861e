"""MATLAB's files, which EEGLAB's are too, as plain dictionaries, lists and arrays."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import loadmat, matfile_version

from ...core import InputError

_HDF5 = 2  # SciPy's number for format 7.3


def _is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        return matfile_version(file)[0] == _HDF5


def require_reader(path: Path) -> None:
    """SciPy reads every format but 7.3, whose reader is not installed on every Python."""
    if _is_hdf5(path) and not find_spec("pymatreader"):
        raise InputError(
            f"{path} is in MATLAB's format 7.3, which needs another package: pip install "
            "pymatreader. If that fails on this Python, save the file with MATLAB's option -v7."
        )


def read_variables(path: Path, names: list[str] | None = None) -> dict[str, Any]:
    """Those of these names, or all. A cell array is a list, and a struct a dictionary."""
    require_reader(path)
    if _is_hdf5(path):
        from pymatreader import read_mat

        return read_mat(path, variable_names=names)
    content = loadmat(path, squeeze_me=True, variable_names=names)
    return {name: _plain(value) for name, value in content.items() if not name.startswith("__")}


def _plain(value: Any) -> Any:
    """As in pymatreader, each field of an array of structs is a list."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.names:
        return {field: _plain(value[field]) for field in value.dtype.names}
    if value.dtype != object:
        return value
    return [_plain(each) for each in value] if value.ndim else _plain(value.item())
