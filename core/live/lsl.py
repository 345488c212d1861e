"""LSL outlets and inlets that keep to the allowed hosts and never block without a timeout."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Self
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from ..confine import check_confinable, confine_discovery, confine_ports, cut_off_readers, networked
from ..eeg.names import UNIX_S
from ..errors import InputError
from ..liblsl import pylsl
from .address import BenchAddress
from .frames import EXTRAS, Frames, Layout

BUFFER_S = 60  # of signal, at each end of a connection; beyond it LSL drops the oldest samples
LINGER_S = 0.3  # LSL has no flush, and an outlet that closes drops what it has not sent
SEARCH_S = 0.3
CONNECT_S = 2.0
QUIET_S = 3.0  # after this long, a reader checks that its outlet has no successor
MAX_PULL = 1024  # samples
_AT_ONCE = ctypes.c_double(0)

Stamps = NDArray[np.float64]  # (n_times,), seconds of `clock`
clock = pylsl.local_clock
_GONE = (pylsl.util.LostError, pylsl.util.TimeoutError)


class StreamLost(Exception):
    """The outlet has closed, or its process has died."""


def find(name: str) -> list[pylsl.StreamInfo]:
    """The streams of this name on this machine, and on its peers if it has any."""
    confine_discovery()
    # XPath has no escapes, so an apostrophe is spliced in between other quotes.
    literal = "concat('" + name.replace("'", "', \"'\", '") + "', '')"
    return pylsl.resolve_bypred(f"name={literal}", timeout=SEARCH_S)


def stream_names() -> list[str]:
    """Those of every stream that a short search finds."""
    confine_discovery()
    return sorted({info.name() for info in pylsl.resolve_streams(SEARCH_S)})


def check_unused(name: str) -> None:
    if find(name):
        raise InputError(
            f"The LSL stream {name} exists already. Stop the service that sends it, or give this "
            "bench another id with --run."
        )


class _Outlet:
    def __init__(self, info: pylsl.StreamInfo) -> None:
        check_confinable(network=networked())
        try:
            self._outlet = pylsl.StreamOutlet(info, max_buffered=BUFFER_S)
        except RuntimeError as error:
            raise InputError(
                f"Cannot open the LSL stream {info.name()}: all of LSL's ports are in use. "
                "Close other streams."
            ) from error
        confine_ports()
        self.uid: str = self._outlet.get_info().uid()

    def has_readers(self) -> bool:
        return self._outlet.have_consumers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.has_readers():
            time.sleep(LINGER_S)
        if sys.platform == "linux" and pylsl.library_version() < 118:
            self._end_readers()
        del self._outlet

    def _end_readers(self) -> None:
        """liblsl 1.17 often leaves a closed outlet's readers waiting, and its port taken for good.

        A reader's thread ends once a write fails, so each is cut off and then sent a sample.
        """
        info = self._outlet.get_info()
        port = int(ElementTree.fromstring(info.as_xml()).findtext("v4data_port", "0"))
        blank = ["" if info.channel_format() == pylsl.cf_string else 0] * info.channel_count()
        deadline = time.monotonic() + CONNECT_S
        while self.has_readers() and time.monotonic() < deadline:
            cut_off_readers(port)
            self._outlet.push_sample(blank)
            time.sleep(0.005)


class Outlet(_Outlet):
    """EEG in microvolts, described as XDF does it."""

    def __init__(self, name: str, layout: Layout) -> None:
        confine_discovery()
        labels = [*layout.ch_names, *EXTRAS]
        info = pylsl.StreamInfo(name, "EEG", len(labels), layout.sfreq, "float32", name)
        info.set_channel_labels(labels)
        info.set_channel_types(
            ["EEG"] * len(layout.ch_names) + ["misc"] * (len(EXTRAS) - 1) + ["stim"]
        )
        info.set_channel_units(["microvolts"] * len(layout.ch_names) + ["none"] * len(EXTRAS))
        info.desc().append_child("acquisition").append_child_value("manufacturer", "neurojam")
        info.desc().append_child_value("simulated", str(layout.simulated).lower())
        info.desc().append_child_value("perturbed", str(layout.perturbs is not None).lower())
        info.desc().append_child_value("neurojam", layout.model_dump_json())
        super().__init__(info)

    def push(self, frames: Frames, stamps: Stamps) -> None:
        """Send rows at once. pylsl's wrapper would convert the timestamps one by one."""
        outlet = self._outlet
        if frames.shape != (len(stamps), outlet.channel_count):  # liblsl would read past the end.
            raise ValueError(f"{len(stamps)} timestamps for frames of shape {frames.shape}")
        values = frames.astype(np.float32, copy=False).tobytes()
        times = stamps.astype(np.float64, copy=False).tobytes()
        size = ctypes.c_ulong(frames.size)
        pylsl.util.handle_error(outlet.do_push_chunk_n(outlet.obj, values, size, times, True))


class MarkerOutlet(_Outlet):
    """Events as text, the form that recorders and other programs expect."""

    def __init__(self, name: str) -> None:
        confine_discovery()
        super().__init__(pylsl.StreamInfo(name, "Markers", 1, pylsl.IRREGULAR_RATE, "string", name))

    def push(self, label: str, stamp: float) -> None:
        self._outlet.push_sample([label], stamp)


def _subscribe(info: pylsl.StreamInfo, *, sync_clock: bool) -> pylsl.StreamInlet:
    flags = pylsl.proc_clocksync if sync_clock else pylsl.proc_none
    inlet = pylsl.StreamInlet(info, max_buflen=BUFFER_S, recover=False, processing_flags=flags)
    if sync_clock:
        inlet.time_correction(CONNECT_S)  # Or the first pull would wait for it.
    inlet.open_stream(CONNECT_S)
    return inlet


class _Silence:
    """Tells when a silent outlet has gone, and another has taken its name.

    A host that loses power closes no connection, and an outlet of liblsl 1.17 often does not.
    """

    def __init__(self, info: pylsl.StreamInfo) -> None:
        self._name, self._uid = info.name(), info.uid()
        self.since = time.monotonic()
        self._has_successor = False

    def is_superseded(self) -> bool:
        """It looks on another thread, or a marker that came meanwhile would be late."""
        if time.monotonic() - self.since >= QUIET_S:
            self.since = time.monotonic()
            threading.Thread(target=self._look, name="successor").start()
        return self._has_successor

    def _look(self) -> None:
        uids = [info.uid() for info in find(self._name)]
        # A search by name ends at the first answer, which may be that of a namesake.
        if uids and self._uid not in uids:
            self._has_successor = not pylsl.resolve_byprop("uid", self._uid, timeout=SEARCH_S)


class Inlet:
    """A subscription to one outlet. It does not follow a restart, whose layout may differ."""

    def __init__(self, info: pylsl.StreamInfo) -> None:
        self.uid: str = info.uid()
        self._silence = _Silence(info)
        self._inlet = _subscribe(info, sync_clock=networked())
        self.layout = _read_layout(self._inlet.info(CONNECT_S))
        self._frames = np.empty((MAX_PULL, info.channel_count()), np.float32)
        self._stamps = np.empty(MAX_PULL)
        self._error = ctypes.c_int()
        self._pull_first, self._pull_rest = map(self._puller, (slice(1), slice(1, None)))

    def _puller(self, rows: slice) -> Callable[[ctypes.c_double], int]:
        """liblsl's pull into these rows, which takes a timeout and counts the values it wrote.

        pylsl's own wrapper allocates and joins full buffers each time, which delays every chunk.
        """
        buffers = self._frames[rows], self._stamps[rows]
        arguments = [
            self._inlet.obj,
            *(ctypes.c_void_p(buffer.ctypes.data) for buffer in buffers),
            *(ctypes.c_size_t(buffer.size) for buffer in buffers),
        ]
        pull, error = self._inlet.do_pull_chunk, ctypes.byref(self._error)
        return lambda timeout: pull(*arguments, timeout, error)

    @classmethod
    def open(cls, name: str) -> Self | None:
        """Subscribe to the stream of this name, if a short search finds it."""
        for info in find(name):
            with suppress(*_GONE):
                return cls(info)
        return None

    def pull(self, timeout: float) -> tuple[Frames, Stamps]:
        """All that has arrived, as soon as anything has. Empty after ``timeout`` seconds."""
        n_values = self._pull_first(ctypes.c_double(timeout))
        if n_values:
            n_values += self._pull_rest(_AT_ONCE)
            self._silence.since = time.monotonic()
        elif self._error.value or (networked() and self._silence.is_superseded()):
            raise StreamLost
        n_times = n_values // self._frames.shape[1]
        return self._frames[:n_times].copy(), self._stamps[:n_times].copy()


def open_own(address: BenchAddress, role: Literal["raw", "jammed"]) -> Inlet | None:
    """One of the bench's streams. Benches with two brokers may have been given one run id."""
    inlet = Inlet.open(address.stream(role))
    if inlet and not address.network and inlet.layout.broker_port not in (None, address.port):
        raise InputError(
            f"The LSL stream {address.stream(role)} belongs to another bench, whose broker is on "
            f"port {inlet.layout.broker_port}. Give this bench another id with --run."
        )
    return inlet


def _read_layout(info: pylsl.StreamInfo) -> Layout:
    with suppress(ValidationError):
        layout = Layout.model_validate_json(info.desc().child_value("neurojam"))
        n_columns = len(layout.ch_names) + len(EXTRAS)
        if (info.channel_count(), info.channel_format()) == (n_columns, pylsl.cf_float32):
            return layout
    raise InputError(
        f"The LSL stream {info.name()} has no sample index or trigger that neurojam can read. "
        "Use a stream from `neurojam stream`."
    )


class Header:
    """What another program's stream says of itself. Channels with no label are Ch1, Ch2, ..."""

    def __init__(self, info: pylsl.StreamInfo) -> None:
        self.name: str = info.name()
        self.kind: str = info.type()
        self.sfreq: float = info.nominal_srate()  # Hz; 0 if irregular
        self.is_text: bool = info.channel_format() == pylsl.cf_string
        self.simulated: bool = info.desc().child_value("simulated") == "true"
        self.perturbed: bool = info.desc().child_value("perturbed") == "true"
        described = []
        node = info.desc().child("channels").child("channel")
        while not node.empty():
            described.append([node.child_value(key).strip() for key in ("label", "type", "unit")])
            node = node.next_sibling("channel")
        if len(described) != info.channel_count():
            described = [["", "", ""]] * info.channel_count()
        labels, self.kinds, self.units = zip(*described, strict=True)
        self.labels = tuple(label or f"Ch{number}" for number, label in enumerate(labels, 1))


class ForeignInlet:
    """A subscription to another program's stream, which may have any format, unit or clock."""

    def __init__(self, info: pylsl.StreamInfo) -> None:
        self._inlet = _subscribe(info, sync_clock=False)
        self._correction = self._inlet.time_correction(CONNECT_S)  # from its LSL clock to ours
        self.header = Header(self._inlet.info(CONNECT_S))
        self._unix_lead = time.time() - clock()
        self._silence = _Silence(info)

    @classmethod
    def open(cls, name: str) -> Self | None:
        """Subscribe to the stream of this name, if a short search finds it."""
        found = find(name)
        if len(found) > 1:
            raise InputError(f"{len(found)} LSL streams are called {name}. Rename or stop one.")
        with suppress(*_GONE):
            return cls(found[0]) if found else None
        return None

    def pull(self, timeout: float) -> tuple[Any, Stamps]:
        """The rows that have arrived, as soon as any has, and their times on our clock."""
        numeric = not self.header.is_text
        try:
            rows, stamps = self._inlet.pull_chunk(
                timeout, MAX_PULL, min_samples=1, as_numpy=numeric
            )
        except _GONE as error:
            raise StreamLost from error
        if len(stamps):
            self._silence.since = time.monotonic()
        elif self._silence.is_superseded():
            raise StreamLost
        return rows, self._on_our_clock(np.asarray(stamps, float))

    def _on_our_clock(self, stamps: Stamps) -> Stamps:
        """muse-lsl, for one, stamps with the time of day, which all hosts share.

        LSL's correction is the difference between two hosts' uptimes, and is not for such stamps.
        """
        with suppress(*_GONE):  # The next pull reports a loss.
            self._correction = self._inlet.time_correction(0.0)
        corrected = stamps + self._correction
        return np.where(corrected > UNIX_S, stamps - self._unix_lead, corrected)
