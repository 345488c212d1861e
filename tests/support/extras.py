"""Marks for tests of the packages that have no wheel for the newest Python.

On any other Python they never skip, since `neurojam[test]` installs those packages there.
"""

import sys
from importlib.util import find_spec

import pytest


def _needs(module, lacking):
    is_absent = sys.version_info >= (3, 15) and not find_spec(module)
    return pytest.mark.skipif(is_absent, reason=f"{lacking} has no wheel for this Python")


needs_moabb = _needs("moabb", "MOABB needs h5py, which")
needs_pymatreader = _needs("pymatreader", "pymatreader needs h5py, which")
needs_onnxruntime = _needs("onnxruntime", "ONNX Runtime")
