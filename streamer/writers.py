"""The writers of FIF, BrainVision and EDF.

MNE's exporters take a whole signal as float64 and copy it, so these hand on a part at a time.
"""

import math
from pathlib import Path
from typing import Any

import mne
import numpy as np
from numpy.typing import NDArray

from ..core import Recording
from ..core.eeg.blocks import ALL, Rows, time_blocks
from ..core.eeg.quality import runs
from .readers.base import PERTURBED, SIMULATED

MAKER = "neurojam-export"  # in the header of each format
EDF_LARGEST = 2**15 - 1  # of its numbers, which reach as far below 0
_EDF_LABEL_LENGTH = 16
_BRAINVISION_STEP_UV = 0.1


class Volts:
    """A recording as files and MNE hold it. A missing sample takes its channel's median."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        kinds = {PERTURBED: recording.perturbed, SIMULATED: recording.simulated}
        self._marks = [mark for mark, applies in kinds.items() if applies]
        self._missing = np.zeros(recording.n_times, bool)
        self._medians = np.zeros((len(recording.data), 1))
        for row, channel in enumerate(recording.data):
            if (missing := np.isnan(channel)).any():
                self._missing |= missing
                self._medians[row] = np.nanmedian(channel * np.float64(1e-6))

    def read(self, rows: Rows, block: slice) -> NDArray[np.float64]:
        volts = self.recording.data[rows, block] * np.float64(1e-6)
        if self._missing[block].any():  # EDF has no NaN.
            np.copyto(volts, self._medians[rows], where=np.isnan(volts))
        return volts

    def info(self) -> mne.Info:
        info = mne.create_info(list(self.recording.ch_names), self.recording.sfreq, "eeg")
        info["description"] = "; ".join(self._marks) or None
        return info

    def annotated(self, raw: "mne.io.BaseRaw") -> "mne.io.BaseRaw":
        """``raw`` with the events, the bad and missing spans, and the marks as its annotations."""
        recording, start = self.recording, self.recording.start
        spans = [(0, 0, mark) for mark in self._marks]
        spans += [(sample - start, 0, label) for sample, label in recording.events]
        spans += [(first - start, last - first, "BAD_span") for first, last in recording.bad_spans]
        spans += [(first, last - first, "BAD_missing") for first, last in runs(self._missing)]
        onsets, lengths = (np.array([span[i] for span in spans]) / recording.sfreq for i in (0, 1))
        labels = [label for _, _, label in spans]
        return raw.set_annotations(mne.Annotations(onsets, lengths, labels), verbose="error")

    def unloaded(self) -> "mne.io.BaseRaw":
        """An annotated ``Raw`` that converts samples only when they are asked for."""
        extent = {"last_samps": [self.recording.n_times - 1], "raw_extras": [{"volts": self}]}
        return self.annotated(_Unloaded(self.info(), **extent, verbose="error"))


class _Unloaded(mne.io.BaseRaw):
    def _read_segment_file(
        self, data: np.ndarray, rows: Rows, file: int, start: int, stop: int, *scales: Any
    ) -> None:
        """What each of MNE's readers defines."""
        data[:] = self._raw_extras[file]["volts"].read(rows, slice(start, stop))


def write_fif(volts: Volts, path: Path) -> None:
    raw = volts.unloaded()
    raw.info["description"] = "; ".join(filter(None, [raw.info["description"], MAKER]))
    raw.save(path, fmt="double", verbose="error")


def write_brainvision(volts: Volts, path: Path) -> None:
    """The markers are those of one channel, and the header that of one sample."""
    import pybv

    recording, raw = volts.recording, volts.unloaded().pick([0])
    quarter = 0.25 / recording.sfreq  # MNE rounds these times down to a sample.
    raw.annotations.onset += quarter
    raw.annotations.duration += quarter
    # A bare comma would end the label, and what follows it would pass for the event's time.
    raw.annotations.rename({text: text.replace(",", r"\1") for text in raw.annotations.count()})
    raw.export(path, verbose="error")
    markers = path.with_suffix(".vmrk").read_bytes()

    pybv.write_brainvision(
        data=volts.read(ALL, slice(1)),
        sfreq=recording.sfreq,
        ch_names=list(recording.ch_names),
        fname_base=path.stem,
        folder_out=path.parent,
        overwrite=True,
        resolution=_BRAINVISION_STEP_UV,
        unit="\N{MICRO SIGN}V",
        fmt="binary_float32",
    )
    path.with_suffix(".vmrk").write_bytes(markers)
    with path.open("a") as header:
        header.write(f"; {MAKER}\n")
    with path.with_suffix(".eeg").open("wb") as file:
        for block in time_blocks(*recording.data.shape):
            steps = volts.read(ALL, block) * (1e6 / _BRAINVISION_STEP_UV)
            if abs(steps).max() >= np.finfo(np.float32).max:
                raise ValueError("Its samples are too large for BrainVision.")
            file.write(steps.T.astype("<f4", order="C").data)


def write_edf(volts: Volts, path: Path) -> None:
    """Each channel has its own range. At a whole rate, the last sample fills the last second."""
    import edfio

    recording, raw = volts.recording, volts.unloaded()
    sfreq, n_times = recording.sfreq, recording.n_times
    annotations = [
        edfio.EdfAnnotation(each["onset"], each["duration"], each["description"])
        for each in raw.annotations
    ]
    # A record holds a whole number of samples, and its duration has eight characters.
    record_s = round(math.floor(sfreq) / sfreq, 6)
    n_padded = -n_times % int(sfreq) if float(sfreq).is_integer() else 0
    if n_padded:
        annotations.append(edfio.EdfAnnotation(n_times / sfreq, n_padded / sfreq, "BAD_ACQ_SKIP"))

    signals = []
    for row, name in enumerate(recording.ch_names):
        if len(name) > _EDF_LABEL_LENGTH:
            raise ValueError(f"The name {name} has over {_EDF_LABEL_LENGTH} characters.")
        channel = np.pad(volts.read(slice(row, row + 1), ALL)[0] * 1e6, (0, n_padded), "edge")
        least, most = channel.min(), channel.max()
        signal = edfio.EdfSignal(
            channel,
            math.floor(sfreq) / record_s,
            label=name,
            physical_dimension="uV",
            physical_range=(least, most if most > least else least + 1),
            digital_range=(-EDF_LARGEST, EDF_LARGEST),
            prefiltering=f"HP:0.0Hz LP:{sfreq / 2}Hz",
        )
        signals.append(signal)
    edfio.Edf(
        signals,
        recording=edfio.Recording(equipment_code=MAKER),
        data_record_duration=record_s,
        annotations=annotations,
    ).write(path)
