"""The steps that make the Epochs of their recordings, found by trying them on the signal.

The filter and the times come first, judged with any mixing of the channels allowed. Then comes the
simplest mixing that will do, and last the baseline.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ....core import InputError, Recording, listing, option
from ....core.eeg.names import canonical, same_rate
from ...external.description import MAX_RESAMPLED, Description
from .causes import Mismatch, check_unfiltered, mismatch, not_found
from .epochs import TrainingEpochs
from .locating import N_ROWS, Locator, Places, clearances, spaced
from .probes import TOLERANCE, Probes, centred, channel_errors, fit_mixing, rms

Keys = dict[str, Any]

_EXACT = 1e-4  # Single precision leaves less than this.
_FILTER_KEYS = ("band", "filter", "order", "notch")
_UNITS = {"V": 1.0, "mV": 1e3, "uV": 1e6, "nV": 1e9}  # by what each multiplies MNE's volts
_LEAST_LIKENESS = 0.5
_MAX_LAG_S = 0.25  # by which the user may have moved the events
_N_SOUGHT = 32  # epochs


class Match(NamedTuple):
    keys: Keys  # of a description, from the channels to the unit
    places: Places


def match(epochs: TrainingEpochs, recordings: Sequence[Recording], given: Keys) -> Match:
    """``given`` are the user's keys, of which the rate and the filter's are not searched for."""
    rates = [recordings[0].sfreq]
    if not same_rate(epochs.raw_sfreq, rates[0]):
        rates.insert(0, epochs.raw_sfreq)
    failures = []
    for sfreq in [given["sfreq"]] if "sfreq" in given else rates:
        try:
            return _Search(epochs, recordings, float(sfreq), given).run()
        except Mismatch as failure:
            failures.append(failure)
    raise min(failures, key=lambda failure: failure.misfit)


class _Search:
    def __init__(
        self, epochs: TrainingEpochs, recordings: Sequence[Recording], sfreq: float, given: Keys
    ) -> None:
        self.epochs, self.sfreq, self.given = epochs, sfreq, given
        self.step = sfreq / epochs.sfreq  # raw samples for one of the epochs
        self.inputs = _common_channels(recordings)
        self.recordings = [each.pick(self.inputs).resampled(sfreq) for each in recordings]
        self.resampled_from = {each.sfreq for each in recordings} - {sfreq}
        rows = {canonical(name): row for row, name in enumerate(self.inputs)}
        # Where each of the Epochs' channels is among the inputs, or -1.
        self.rows = np.array([rows.get(canonical(name), -1) for name in epochs.ch_names])
        self.band = tuple(given.get("band", epochs.band if any(epochs.band) else ()))
        self.first = round(given.get("window", [epochs.tmin])[0] * sfreq)

    def run(self) -> Match:
        start, places, sought = self._first_guess()
        probes = self._probes(start, places, sought)
        # The Epochs' whole band comes first, even where these recordings hardly need one edge.
        band, (low, high) = self.band, self.epochs.band
        best, error = start, math.inf
        with suppress(InputError):  # No decoder can have that band.
            whole = start if start.band == band else start.replace(band=band, filter="butterworth")
            best, error = self._refined(next(self._described(_keys(whole))), probes, [band])
        if error > TOLERANCE / 2 and "band" not in self.given:  # An edge may be the amplifier's.
            other, left = self._refined(start, probes, [(), (low, 0.0), (0.0, high)])
            best, error = (other, left) if left < error / 2 else (best, error)
        if error > TOLERANCE:
            timing = next(self._timings(start.samples[0]))
            usual = self._described(*(each | timing for each in self._filters([band], [4])))
            raise mismatch(self.epochs, probes, [best, *usual], self.resampled_from)
        if "band" not in self.given:
            check_unfiltered(self.epochs, best)
        matrix, unit, keys = self._mixing(best, probes)
        keys |= self._baseline(best, probes, matrix)

        some = spaced(len(matrix), N_ROWS)
        signals = (matrix[some].astype(np.float32) @ each.data for each in self.recordings)
        locator = Locator(self.recordings, signals, best.preprocessing())
        places = locator.find(self.epochs.data[:, some], best.samples[0], self.step)
        found = best.model_dump(exclude_unset=True, exclude={"classes"})
        return Match(found | keys | {"channels": self.epochs.ch_names, "unit": unit}, places)

    def _described(self, *changes: Mapping[str, Any]) -> Iterator[Description]:
        """One for each set of changes that can be had, with the user's filter in force."""
        fixed = {key: self.given[key] for key in _FILTER_KEYS if key in self.given}
        plain = {"channels": self.inputs, "sfreq": self.sfreq, "classes": "a b", "unit": "uV"}
        seen, error = [], None
        for each in changes:
            if (keys := plain | dict(each) | fixed) in seen:
                continue
            try:
                (description := Description.of(keys)).preprocessing()
            except InputError as refusal:
                error = error or refusal
                continue
            seen.append(keys)
            yield description
        if error and not seen:
            raise error

    @staticmethod
    def _filters(bands: Iterable[Sequence[float]], orders: Sequence[int]) -> Iterator[Keys]:
        for band in bands:
            if not any(band):
                yield {"band": (), "filter": "butterworth", "order": 4}
                continue
            yield {"band": band, "filter": "fir", "order": 4}
            for order in orders:
                yield {"band": band, "filter": "filtfilt", "order": order}
                yield {"band": band, "filter": "butterworth", "order": order}

    def _timings(self, first: int) -> Iterator[Keys]:
        """The ways from raw samples to the Epochs' own, for a first sample."""
        sfreq, n_times, step = self.sfreq, self.epochs.n_times, max(round(self.step), 1)
        if same_rate(self.step, step):
            keys = {"decimate": step, "decimate_from": "window", "n_times": n_times, "resample": 0}
            yield keys | {"window": (first / sfreq, (first + step * n_times) / sfreq)}
        if not same_rate(self.step, 1):
            keys = {"decimate": 1, "n_times": n_times, "resample": self.epochs.sfreq}
            shortest, longest = (int((n_times + side) * self.step) for side in (-1, 1))
            for length in range(shortest, min(longest + 1, MAX_RESAMPLED) + 1):
                if round(self.epochs.sfreq / sfreq * length) == n_times:
                    yield keys | {"window": (first / sfreq, (first + length - 1) / sfreq)}

    def _first_guess(self) -> tuple[Description, Places, np.ndarray]:
        """A filter and a first sample that are near enough to find some epochs by."""
        epochs = self.epochs
        shared = np.flatnonzero(self.rows >= 0).tolist()
        shared = [each for each in shared if epochs.ch_names[each] not in epochs.bads] or shared
        if not shared:
            raise InputError(
                f"The Epochs have the channels {listing(epochs.ch_names)}, and the recordings "
                f"{listing(self.inputs)}. Give those that they were cut from, and if you renamed "
                f"the channels, read them with {option('names')}."
            )
        if not (timing := next(self._timings(self.first), None)):
            raise InputError(
                f"Cannot bring {self.sfreq:g} Hz to the Epochs' {epochs.sfreq:g} Hz: a window that "
                f"is resampled has up to {MAX_RESAMPLED} raw samples. Decimate it instead."
            )
        shared = [shared[each] for each in spaced(len(shared), N_ROWS)]
        sought, rows = spaced(len(epochs.data), _N_SOUGHT), self.rows[shared]
        theirs, signals = epochs.data[sought][:, shared], [r.data[rows] for r in self.recordings]
        filters = self._filters([self.band, ()], (4, 2, 6))
        guesses = list(self._described(*(each | timing for each in filters)))
        locators = [Locator(self.recordings, signals, each.preprocessing()) for each in guesses]

        def tried(number: int, first: int) -> tuple[float, int, int, Places]:
            places = locators[number].find(theirs, first, self.step)
            # Events may follow each other at a fixed pace, and then the least lag is the true one.
            doubt = 1e-3 * abs(first - self.first) / self.sfreq
            return float(np.quantile(places.likeness, 0.8)) - doubt, number, first, places

        best = max((tried(number, self.first) for number in range(len(guesses))), key=_score)
        if best[0] < 0.9:
            reach, stride = round(_MAX_LAG_S * self.sfreq), self._stride
            firsts = [0, *range(self.first - reach, self.first + reach + 1, stride)]
            moved = max((tried(0, first) for first in firsts), key=_score)
            best = moved if moved[0] > best[0] + 0.1 else best
        likeness, number, first, places = best
        if likeness < _LEAST_LIKENESS:
            raise not_found()
        return guesses[number].replace(**next(self._timings(first))), places, sought

    @property
    def _stride(self) -> int:
        """Raw samples by which a first sample may be off, and the window still be known."""
        return max(1, round(self.sfreq / 250))

    def _probes(self, start: Description, places: Places, sought: np.ndarray) -> Probes:
        """Of the epochs that were surely found, some of the half that is far from any break."""
        sure = np.flatnonzero(places.likeness >= 0.9 * np.quantile(places.likeness, 0.8))
        room = clearances(self.recordings, places.recording[sure], places.cue[sure], start.cut)
        count = max(6, math.ceil(8 * len(self.inputs) / self.epochs.n_times))
        clear = sure[room >= np.median(room)]
        chosen = clear[spaced(len(clear), count)]
        recordings = [self.recordings[number] for number in places.recording[chosen]]
        data = self.epochs.data[sought[chosen]].astype(np.float64)
        return Probes(data, recordings, places.cue[chosen].tolist())

    def _refined(
        self, best: Description, probes: Probes, bands: Sequence[Sequence[float]]
    ) -> tuple[Description, float]:
        """Each group of keys is varied in turn. A change must gain, as a notch costs delay."""

        def timings_nearby() -> list[Keys]:
            reach, first = max(math.ceil(self.step / 2), self._stride), best.samples[0]
            firsts = range(first - reach, first + reach + 1)
            # Those of one length are together, since they share their resampling.
            return [
                keys for alike in zip(*map(self._timings, firsts), strict=True) for keys in alike
            ]

        groups: list[tuple[Callable[[], Any], float]] = [
            (partial(self._filters, bands, (4, 5, 2, 3, 6, 8, 1, 7, 10)), 0.99),
            (lambda: [{"notch": hertz} for hertz in (0.0, 50.0, 60.0)], 0.5),
            (lambda: self._timings(best.samples[0]), 0.99),
            (timings_nearby, 0.99),
        ]
        error, before = probes.misfit(best), math.inf
        while _EXACT < error < before:
            before = error
            for changes, gain in groups:
                now = _keys(best)
                for rival in self._described(*(now | each for each in changes())):
                    if error <= _EXACT:
                        break
                    if (found := probes.misfit(rival)) < gain * error:
                        best, error = rival, found
            if error < TOLERANCE / 10:
                break
        return best, error

    def _moved(self, times: Iterable[float], n_samples: float) -> tuple[float, ...]:
        return tuple(round(time + n_samples / self.sfreq, 9) for time in times)

    def _mixing(self, best: Description, probes: Probes) -> tuple[np.ndarray, str, Keys]:
        """The matrix from the inputs to the Epochs' numbers, their unit, and the keys for it."""
        ours, theirs = centred(probes.signal(best)), centred(probes.epochs)
        fitted, errors = fit_mixing(ours, theirs)
        size = np.median(theirs.std((0, 2))) / np.median(ours.std((0, 2)))
        unit = min(_UNITS, key=lambda name: abs(math.log(size / _UNITS[name])))
        if self.rows.min() >= 0:
            picked = _UNITS[unit] * np.eye(len(self.inputs))[self.rows]
            # An average that the model does not take would shield it from part of a template.
            common = [each.mean(1).std() / each.std() for each in (theirs, picked @ ours)]
            is_average = common[0] < _EXACT / 100 and common[1] > _EXACT / 10
            matrix = picked - picked.mean(0) if is_average else picked
            if rms(channel_errors(matrix @ ours, theirs)) <= 2 * rms(errors) + _EXACT:
                return matrix, unit, {"reference": "average"} if is_average else {}

        spread = np.linalg.svd(np.hstack(list(ours)), compute_uv=False)
        if ours[:, 0].size < 3 * len(self.inputs) or spread[-1] < 1e-5 * spread[0]:
            raise InputError(
                "The Epochs' channels are mixtures of the recordings', as after a new reference or "
                "ICA, but the weights cannot be told: there are too few epochs, or one channel of "
                "the recordings follows from the others. Give `inputs` and `mixing` in a "
                "description, or the recordings before any reference was applied."
            )
        shares = abs(fitted) * ours.std((0, 2))
        shares = shares.max(0) / np.median(shares.max(1))
        for least in (1e-2, 1e-3, 1e-4, 0):  # Channels that play no part are left out.
            weights, left = fit_mixing(ours[:, used := shares >= least], theirs)
            if rms(left) <= 1.5 * rms(errors) + _EXACT:
                break
        matrix = np.zeros_like(fitted)
        matrix[:, used] = weights
        mixing = (weights / _UNITS[unit]).round(7).tolist()
        return matrix, unit, {"inputs": list(compress(self.inputs, used)), "mixing": mixing}

    def _baseline(self, best: Description, probes: Probes, matrix: np.ndarray) -> Keys:
        """Where the mean was taken, which may be on samples that the Epochs no longer hold."""
        start, rate = best.samples[0] / self.sfreq, self.epochs.sfreq
        stop = start + (self.epochs.n_times - 1) / rate
        choices: list[Keys] = []
        if self.epochs.baseline:
            times = np.subtract(self.epochs.baseline, self.epochs.tmin)
            lag = (start - self.epochs.tmin) * self.sfreq
            for first, last in self.epochs.baseline, self._moved(self.epochs.baseline, lag):
                choices.append({"baseline": (first, last), "baseline_rate": "raw"})
                choices.append({"baseline": (max(first, start), last), "baseline_rate": "raw"})
            first, last = math.ceil(times[0] * rate - 1e-3), math.floor(times[1] * rate + 1e-3)
            own = start + max(first, 0) / rate, min(start + last / rate, best.window[1])
            choices.append({"baseline": own, "baseline_rate": "model"})
        # One that was taken by hand or by `detrend=0` is not recorded.
        choices.append({})
        for segment in self.given.get("baseline", (start, 0)), (start, stop):
            choices += [{"baseline": segment, "baseline_rate": at} for at in ("raw", "model")]

        errors = []
        for keys in choices:
            errors.append(math.inf)
            with suppress(InputError):  # It is no segment of this window.
                ours = matrix @ probes.signal(best.replace(**keys))
                errors[-1] = rms(channel_errors(ours, probes.epochs))
        if min(errors) > TOLERANCE:
            raise Mismatch(
                "The Epochs differ from the recordings by an offset in each channel, which their "
                "own baseline does not explain. A baseline was probably applied twice, or by hand. "
                "Give its times with the key `baseline`.",
                misfit=0,
            )
        return next(
            keys for keys, each in zip(choices, errors, strict=True) if each <= 1.1 * min(errors)
        )


def _keys(description: Description) -> Keys:
    return description.model_dump(exclude_unset=True)


def _score(tried: tuple) -> float:
    return tried[0]


def _common_channels(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Those that every recording has, and in which the first has a signal."""
    first = recordings[0]
    everywhere = set.intersection(*({*map(canonical, each.ch_names)} for each in recordings))
    varies = np.nanmax(first.data, axis=1) > np.nanmin(first.data, axis=1)
    names = zip(first.ch_names, varies, strict=True)
    return tuple(name for name, is_live in names if is_live and canonical(name) in everywhere)
