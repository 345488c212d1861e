"""Writing a template for other programs: CSV or NumPy."""

import csv
import io
from pathlib import Path

import numpy as np

from ..core import InputError, Template
from ..core.files import write_atomically


def write_template(template: Template, path: str | Path, *, overwrite: bool = False) -> None:
    """One period or copy of the template, in microvolts, as ``.csv``, ``.npy`` or ``.npz``.

    A `mini` template has no fixed channels, so its values are in spreads: each is multiplied by
    ``spread_uv`` of the channel that it lands on.
    """
    path = Path(path)
    if path.suffix not in (".csv", ".npy", ".npz"):
        raise InputError(
            f"Cannot tell a template's format from {path}. End it in .csv, .npy, .npz."
        )
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists, so it is kept. Choose another name, or --overwrite.")
    values, names, unit = template.values()
    content = io.BytesIO()
    if path.suffix == ".npy":
        np.save(content, values)
    elif path.suffix == ".npz":
        fields = ("sfreq", "ch_names", "spread_uv", "xi", "timing", "inject")
        np.savez(content, data=values, unit=unit, **{key: getattr(template, key) for key in fields})
    else:
        text = io.StringIO()
        # A spreadsheet would run a name that starts like a formula.
        safe = ["'" * (not name[:1].isalnum()) + name for name in names]
        csv.writer(text, lineterminator="\n").writerow(
            ["time (s)", *(f"{n} ({unit})" for n in safe)]
        )
        times = np.arange(values.shape[1]) / template.sfreq
        np.savetxt(text, np.column_stack([times, values.T]), "%.9g", ",")
        content.write(text.getvalue().encode())
    write_atomically(path, content.getvalue())
