"""A small simulated speller whose responses are easy to see."""

import numpy as np

from neurojam.core import Event, Recording
from neurojam.decoder import DecoderSpec, Preprocessing, choose_task

LAYOUT = ("ABC", "DEF", "GHI")
KEYS = "".join(LAYOUT)
SFREQ, STEP = 128.0, 16


def _groups(kind, rng):
    """The tag and the keys of each flash of one repetition."""
    if kind == "single":
        return [(f"item/{key}", key) for key in KEYS]
    rows = ["".join(row) for row in rng.permutation(list(KEYS)).reshape(3, 3)]
    if kind == "matrix":
        rows = LAYOUT
    columns = ["".join(column) for column in zip(*rows, strict=True)]
    if kind == "random":
        return [(f"items/{keys}", keys) for keys in rows + columns]
    tags = [f"{name}{number}" for name in ("row", "col") for number in (1, 2, 3)]
    return list(zip(tags, [*rows, *columns], strict=True))


def speller_recording(text, *, seed=0, kind="matrix", repetitions=4, pause_s=2.0, between_s=0.0):
    """``kind`` is `matrix`, `single` or `random`. ``between_s`` follows each repetition."""
    rng = np.random.default_rng(seed)
    events, targets, at = [], [], round(2 * SFREQ)
    for meant in text:
        events.append(Event(at - 1, f"char/{meant}"))
        for _ in range(repetitions):
            for tag, keys in rng.permutation(_groups(kind, rng)).tolist():
                events.append(Event(at, f"{'target' if meant in keys else 'nontarget'}/{tag}"))
                targets += [at] if meant in keys else []
                at += STEP
            at += round(between_s * SFREQ)
        at += round(pause_s * SFREQ)
    data = 10 * rng.standard_normal((3, at + round(SFREQ)))
    for cue in targets:
        data[:, cue + 30 : cue + 46] += np.outer([15, 10, -5], np.hanning(16))
    names = ("Cz", "Pz", "Oz")
    return Recording(f"speller{seed}", data.astype(np.float32), SFREQ, names, tuple(events), True)


def spec_of(recording):
    """A decoder's description, with no training."""
    paradigm, event_map = choose_task([recording], "speller", None, layout=LAYOUT)
    return DecoderSpec(
        model="eegnet",
        paradigm=paradigm,
        ch_names=recording.ch_names,
        spread_uv=[3, 4, 5],
        preprocessing=Preprocessing.of(paradigm, recording.sfreq),
        event_map=event_map,
        classes=tuple(event_map),
    )
