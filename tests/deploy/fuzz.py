"""Seeded fuzzing of our own formats: ``python fuzz.py CASES [SEED]`` prints what it has found.

A file may be refused with an ``InputError``. One that is taken must also work where it is used.
"""

import copy
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from neurojam.core import Event, InputError, Recording, Template
from neurojam.core.eeg.recording import pack_recording, unpack_recording
from neurojam.core.images import ImageSpec
from neurojam.core.images.patch import Patch
from neurojam.core.live import messages
from neurojam.core.live.frames import Layout
from neurojam.core.live.mqtt import parse
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store
from neurojam.dashboard.state.templates import StoredTemplate
from neurojam.decoder import Decoder, Detector, train
from neurojam.decoder.images import ImageClassifier
from neurojam.decoder.images.networks import MODELS, build_network
from neurojam.decoder.service.decisions import Pair, PairedDecoder
from neurojam.decoder.service.outbox import detections
from neurojam.decoder.service.service import describe, warmed
from neurojam.jammer import Renderer
from neurojam.streamer.service.pacing import FlowControl
from neurojam.streamer.service.replay import Playlist

NUMBERS = [0, 1, -1, 2, 7, 0.5, 1e-9, 1e-320, 1e4, 49_999, 10**6, 2**31, 2**48 - 1, 10**30, 1e308]
ODD = [
    *NUMBERS,
    *(float("nan"), float("inf"), None, True, "", "a", "\ud800", "\0", "x" * 10**5, "../x"),
    *([], [[]], [0], ["a", "a"], [0.5] * 10**5, {}, {"a": None}, json.loads("[" * 200 + "]" * 200)),
]


def places(value):
    """Each container within a JSON value, with each of its first keys."""
    if isinstance(value, dict | list):
        for key in list(value if isinstance(value, dict) else range(min(len(value), 3))):
            yield value, key
            yield from places(value[key])


def spoil_json(value, rng):
    value = copy.deepcopy(value)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not (found := list(places(value))):
            break
        holder, key = rng.choice(found)
        if rng.random() < 0.1:
            del holder[key]
        elif isinstance(holder[key], int | float) and rng.random() < 0.6:
            holder[key] = rng.choice(NUMBERS)
        else:
            holder[key] = json.loads(json.dumps(rng.choice(ODD)))
    return value


def spoil_bytes(content, rng):
    content = bytearray(content)
    if rng.random() < 0.3:
        return bytes(content[: rng.randrange(len(content))])
    for _ in range(rng.choice([1, 2, 8])):
        content[rng.randrange(min(len(content), rng.choice([8, 2000, 10**9])))] = rng.randrange(256)
    return bytes(content)


def spoil_file(content, rng):
    if (choice := rng.random()) < 0.2:
        return spoil_bytes(content, rng)
    tensors, size = safetensors.numpy.load(content), int.from_bytes(content[:8], "little")
    metadata = json.loads(json.loads(content[8 : 8 + size])["__metadata__"]["neurojam"])
    if choice < 0.75:
        metadata = spoil_json(metadata, rng)
    else:
        tensor = tensors.pop(name := rng.choice(sorted(tensors)))
        changes = [
            tensor.astype(rng.choice(["bool", "uint8", "int64", "float16", "float64"])),
            np.full(tensor.shape, rng.choice([np.nan, np.inf, 0, -1, 3e38]), np.float32),
            np.zeros(rng.choice([(), (0,), (0, 2**40), (2**40, 0), (1, 1), (1,) * 9]), np.float32),
            *(tensor.ravel(), tensor.T, tensor[None]),
        ]
        tensors[rng.choice([name] * 9 + ["other"])] = np.array(rng.choice(changes), order="C")
    return safetensors.numpy.save(tensors, {"neurojam": json.dumps(metadata)})


NAMES, SFREQ = ("C3", "Cz", "C4"), 128.0
RECORDING = Recording(
    "noise",
    np.random.default_rng(0).normal(0, 10, (3, 14_000)).astype(np.float32),
    SFREQ,
    NAMES,
    tuple(Event(128 + 512 * number, "ab"[number % 2]) for number in range(24)),
)
LAYOUT = Layout(ch_names=NAMES, sfreq=SFREQ, triggers=(("a",), ("b",)))
CHUNK = next(RECORDING.chunks(1400))


def use_template(content):
    StoredTemplate.of(content, Path("t.safetensors"), uploaded=True, source="It")
    template = Template.from_bytes(content)
    added = Renderer(template, NAMES, SFREQ).push(CHUNK).data - CHUNK.data
    assert abs(added).max() <= template.max_uv * (1 + 1e-6)


def use_decoder(content):
    decoder = warmed(Decoder.from_bytes(content, "cpu"))
    describe(decoder, content, fixed=False, from_sample=0).model_dump_json()
    (block,) = LAYOUT.unpack(LAYOUT.pack(CHUNK, 0))
    pair = Pair(block, CHUNK, np.zeros(1400))
    PairedDecoder(decoder, LAYOUT, "it", time.time).push([pair])
    detections(Detector(decoder.spec, NAMES, SFREQ), pair, SFREQ)


def use_recording(content):
    recording = unpack_recording(content)
    next(Playlist([recording], sfreq=SFREQ).chunks(100, loop=True))


def use_classifier(content):
    ImageClassifier.from_bytes(content, "cpu").classify([np.zeros((9, 9, 3), np.uint8)])


def files():
    """Each format's use, and whole files to start from."""
    pattern, spread = np.full((3, 64), 0.1, np.float32), np.full(3, 10, np.float32)
    free = Template(pattern, spread, NAMES, SFREQ, 0.2, "free", "stream", "tlm", "a")
    free = replace(free, cue_labels=("a",), block=128, crafted_on=(RECORDING.source,))
    kinds = [
        {"model": "eegnet"},
        {"model": "shallow"},
        {"model": "classical"},
        {"defence": "peers"},
    ]
    other = replace(RECORDING, name="other", data=-RECORDING.data)
    decoders = [
        train([RECORDING], validation=[other], max_steps=1, device="cpu", **each) for each in kinds
    ]
    model, shape = next(iter(MODELS)), (16, 16, 1)
    spec = ImageSpec("it", ("a", "b"), shape, shape)
    patch = Patch(np.zeros((8, 8, 3), np.uint8), np.full((8, 8, 1), 255, np.uint8), "a", 0)
    return {
        "template": (
            use_template,
            [replace(free, timing=each).to_bytes() for each in ("free", "locked", "mini")],
        ),
        "decoder": (use_decoder, [each.to_bytes() for each in decoders]),
        "recording": (use_recording, [pack_recording(RECORDING.crop(0, 1400))]),
        "patch": (lambda content: Patch.from_bytes(content).to_png(), [patch.to_bytes()]),
        "classifier": (
            use_classifier,
            [ImageClassifier(spec, model, build_network(model, shape, 2), {}).to_bytes()],
        ),
    }


def whole_messages(decoder):
    decision = messages.Decision(
        **{"kind": "trial", "index": 900, "recording": 0, "segment": 0, "cue": 128, "label": "a"},
        **{"clean": "a", "jammed": "b", "swap": 0, "latency_ms": 1},
        **{"clean_probabilities": (1, 0), "jammed_probabilities": (0, 1)},
    )
    swap = messages.Swap(id=5, sha256="a" * 64)
    signals = dict.fromkeys(("clean", "jammed"), CHUNK.data[:, :256].tobytes())
    stream = {"ch_names": NAMES, "sfreq": SFREQ}
    return [
        messages.ReplaySource(
            recordings=("r",), simulated=False, speed=1, loop=True, first_index=0, **stream
        ),
        describe(Decoder.from_bytes(decoder, "cpu"), decoder, fixed=False, from_sample=0),
        messages.Status(service="decoder", state="running", next_index=9, delay_ms=1),
        messages.Ledger(service="streamer", samples=9, samples_lost=0, next_index=9),
        messages.Decisions(decisions=(decision, decision.model_copy(update={"kind": "window"}))),
        messages.Preview(index=0, step=1, segment=0, events=((1, "a"),), **stream, **signals),
        messages.Detection(
            **{"index": 9, "segment": 0, "seconds": 8, "repeating": 2, "locked": 0},
            **{"period_s": 2, "alarm": "repeating", "raised": True},
        ),
        messages.SwapConfirmed(swap=swap, from_sample=9),
        messages.Playback(id=1, speed=2, recording="own"),
        messages.MadeFrom(stretches=(RECORDING.source,)),
        swap,
    ]


def use_message(store, whole, kind, payload):
    """The dashboard and the streamer hear it amid sound messages, and must still work."""
    if (odd := parse(kind, payload)) is None:
        raise InputError("refused")
    monitor, gate = Monitor(store), FlowControl((), hold=False)
    feed = LiveUpdates(monitor)
    handlers = {
        messages.ReplaySource: [monitor.on_source, gate.on_source],
        messages.DecoderInfo: [monitor.on_decoder],
        messages.Status: [monitor.on_status, gate.on_status],
        messages.Ledger: [gate.on_ledger],
        messages.Decisions: [monitor.on_decisions],
        messages.Preview: [feed.on_preview],
        messages.Detection: [monitor.on_detection],
        messages.SwapConfirmed: [monitor.on_confirmed],
    }
    for message in [*whole[:2], odd, *whole[2:]]:
        for handle in handlers.get(type(message), ()):
            handle(message)
        json.loads(feed._state(), parse_constant=int)
    Layout(ch_names=NAMES, sfreq=SFREQ, first_index=gate.first_index())


def use_layout(payload):
    try:
        layout = Layout.model_validate_json(payload)
    except ValidationError as error:
        raise InputError("refused") from error
    layout.unpack(LAYOUT.pack(CHUNK, 0))


def spoil_record(record, rng):
    text = record.model_dump_json()
    if rng.random() < 0.2:
        return spoil_bytes(text.encode(), rng)
    return json.dumps(spoil_json(json.loads(text), rng)).encode()


def cases(count, seed, home):
    """Each format's name, and a call that tries one spoiled input."""
    formats = files()
    for name, (use, wholes) in formats.items():
        for whole in wholes:
            use(whole)
        for number in range(count):
            rng = random.Random(f"{seed} {name} {number}")
            yield name, number, partial(use, spoil_file(rng.choice(wholes), rng))
    decoder = formats["decoder"][1][0]
    store, wholes = Store({"it": decoder}, home), whole_messages(decoder)
    for number in range(count):
        rng = random.Random(f"{seed} message {number}")
        payload = spoil_record(whole := rng.choice(wholes), rng)
        yield "message", number, partial(use_message, store, wholes, type(whole), payload)
        yield "stream header", number, partial(use_layout, spoil_record(LAYOUT, rng))


def main(count, seed=0):
    warnings.simplefilter("ignore")
    outcomes, faults, slowest = Counter(), {}, (0.0, "")
    with tempfile.TemporaryDirectory() as home:
        for name, number, attempt in cases(count, seed, Path(home)):
            start = time.process_time()
            try:
                attempt()
                outcomes[f"{name} taken"] += 1
            except InputError:
                outcomes[f"{name} refused"] += 1
            except Exception as error:
                ours = [
                    each
                    for each in traceback.extract_tb(error.__traceback__)
                    if "site-packages" not in each.filename
                ]
                where = f"{name}: {Path(ours[-1].filename).name}:{ours[-1].lineno}"
                faults.setdefault(where, f"case {number}: {error!r:.200}")
            slowest = max(slowest, (time.process_time() - start, f"{name} {number}"))
    print(json.dumps({"faults": faults, "slowest": slowest, "outcomes": outcomes}, indent=1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
