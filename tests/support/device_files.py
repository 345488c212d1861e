"""Writers of files as amplifiers' programs save them. Columns are a dict of name to samples."""

import struct

import edfio
import numpy as np

_FORMATS = {"float32": "<f4", "double64": "<f8", "int32": "<i4"}


def write_xdf(path, *streams):
    """Each stream is a name, a type, a rate, its channels' XML, its timestamps and its rows.

    Numbers are float32, unless the name of another format follows.
    """

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    def packed(row, form):
        if form == "string":
            return bytes([1, len(row[0])]) + row[0].encode()
        return np.array(row, _FORMATS[form]).tobytes()

    content = b"XDF:" + chunk(1, b"<info><version>1.0</version></info>")
    for number, (name, kind, rate, channels, stamps, rows, *forms) in enumerate(streams, 1):
        form = "string" if isinstance(rows[0][0], str) else [*forms, "float32"][0]
        header = (
            f"<info><name>{name}</name><type>{kind}</type><nominal_srate>{rate}</nominal_srate>"
            f"<channel_count>{len(rows[0])}</channel_count><desc><channels>{channels}</channels>"
            f"</desc><channel_format>{form}</channel_format></info>"
        )
        samples = b"".join(
            struct.pack("<Bd", 8, stamp) + packed(row, form)
            for stamp, row in zip(stamps, rows, strict=True)
        )
        key = struct.pack("<I", number)
        content += chunk(2, key + header.encode())
        content += chunk(3, key + struct.pack("<BI", 4, len(rows)) + samples)
        content += chunk(6, key + b"<info></info>")
    path.write_bytes(content)
    return path


def described(names, kinds=None):
    """The XML of a stream's channels. ``kinds`` has the type and the unit of some."""
    pairs = ((name, *(kinds or {}).get(name, ("", ""))) for name in names)
    return "".join(
        f"<channel><label>{name}</label><type>{kind}</type><unit>{unit}</unit></channel>"
        for name, kind, unit in pairs
    )


def eeg_stream(columns, sfreq, kinds=None, start=1000.0):
    rows = np.array(list(columns.values()), float).T
    stamps = start + np.arange(len(rows)) / sfreq
    return "amp", "EEG", sfreq, described(columns, kinds), stamps, rows, "double64"


def write_edf(path, columns, seconds, *, step=1.0, steps=None, units=None):
    """Each channel claims microvolts, and is stored in ``step`` or in its own of ``steps``."""
    is_bdf = path.suffix == ".bdf"
    signal, file, top = (
        (edfio.BdfSignal, edfio.Bdf, 2**23) if is_bdf else (edfio.EdfSignal, edfio.Edf, 2**15)
    )
    signals = []
    for name, values in columns.items():
        size = (steps or {}).get(name, step)
        low, high = (-top, top - 1) if size == 1 else (-top // 2, top // 2)
        ranges = {"physical_range": (low * size, high * size), "digital_range": (low, high)}
        unit = (units or {}).get(name, "uV")
        rate, values = len(values) / seconds, np.array(values, float)
        signals.append(signal(values, rate, label=name, physical_dimension=unit, **ranges))
    file(signals).write(path)
    return path


def write_table(path, columns, *, title="", header=True, sep=","):
    """NaN is an empty cell."""
    lines = [title] if title else []
    if header:
        lines.append(sep.join(columns))
    for row in zip(*columns.values(), strict=True):
        lines.append(sep.join("" if cell != cell else str(cell) for cell in row))
    path.write_text("\n".join(lines) + "\n")
    return path
