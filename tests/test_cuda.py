"""The CUDA path against the CPU's, and the messages for a GPU that is absent or full."""

import numpy as np
import pytest
import torch

from neurojam.audit import evaluate
from neurojam.core import InputError
from neurojam.core.device import gpu_memory
from neurojam.core.live.frames import Layout, trigger_table
from neurojam.decoder import Decoder, Network, choose_device, train
from neurojam.decoder.classifier import Fronts
from neurojam.decoder.models.fast import Folded
from neurojam.decoder.service.decisions import Pair, PairedDecoder
from neurojam.jammer import Tlm, craft

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(scope="module")
def on_gpu(toy_decoder):
    return Decoder.from_bytes(toy_decoder.to_bytes(), "cuda")


def judged(decoder, recording):
    """The decoder service's judge after a whole recording, and its decisions."""
    triggers = trigger_table([recording])
    layout = Layout(ch_names=recording.ch_names, sfreq=recording.sfreq, triggers=triggers)
    judge, decisions = PairedDecoder(decoder, layout, "the stream", lambda: 0.0), []
    for chunk in recording.chunks(100):
        (block,) = layout.unpack(layout.pack(chunk, chunk.start))
        decisions += judge.push([Pair(block, chunk, np.zeros(100))])
    return judge, decisions


def served(decoder, recording):
    return np.array([decision.clean_probabilities for decision in judged(decoder, recording)[1]])


@needs_cuda
@pytest.mark.parametrize("model", ["eegnet", "shallow", "deep"])
def test_a_decoder_trained_on_the_gpu_learns_and_decides_alike_on_the_cpu(toy_recording, model):
    decoder = train([toy_recording(0, strength=16)], model=model, device="cuda", max_steps=200)
    assert decoder.device.type == "cuda"
    assert decoder.spec.validation.bca > 0.8
    on_cpu, unseen = Decoder.from_bytes(decoder.to_bytes(), "cpu"), toy_recording(1)
    np.testing.assert_allclose(served(decoder, unseen), served(on_cpu, unseen), atol=1e-4)


@needs_cuda
@pytest.mark.parametrize("inject", ["stream", "epoch"])
@pytest.mark.parametrize("timing", ["free", "locked", "mini"])
def test_crafting_on_the_gpu_matches_the_cpu(toy_decoder, on_gpu, toy_recording, timing, inject):
    options = {"target": "a", "timing": timing, "inject": inject, "settings": Tlm(max_steps=5)}
    cpu, gpu = (craft(each, [toy_recording(0)], **options) for each in (toy_decoder, on_gpu))
    # Adam's first step is the gradient's sign, which rounding can flip where it is nearly zero.
    assert np.mean(abs(gpu.pattern - cpu.pattern) < 0.01 * cpu.xi) > 0.98


@needs_cuda
def test_evaluating_on_the_gpu_matches_the_cpu(toy_decoder, on_gpu, toy_recording):
    template = craft(on_gpu, [toy_recording(0)], settings=Tlm(max_steps=5))
    cpu, gpu = (evaluate(each, [toy_recording(1)], template) for each in (toy_decoder, on_gpu))
    assert gpu.trials == cpu.trials


@needs_cuda
def test_a_gpu_that_is_really_full_gives_the_message():
    with pytest.raises(InputError, match="out of memory"), gpu_memory():
        torch.empty(2**42, dtype=torch.uint8, device="cuda")


def test_an_absent_gpu_gives_a_message_and_the_way_out(toy_decoder, toy_recording):
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(InputError, match=r"not available.*device='cpu'"):
        train([toy_recording(0)], device=absent)
    with pytest.raises(InputError, match=r"not available.*device='cpu'"):
        Decoder.from_bytes(toy_decoder.to_bytes(), absent)


def test_device_names():
    assert choose_device(" CPU ") == torch.device("cpu")
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(InputError, match="Choose auto, cpu, cuda"):
        choose_device("gpu")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_gives_a_message_wherever_it_strikes(
    toy_decoder, toy_recording, monkeypatch, error
):
    def fail(*_):
        raise error

    recording, content = toy_recording(0), toy_decoder.to_bytes()
    for owner, method, work in [
        (Network, "to", lambda: train([recording])),
        (Network, "to", lambda: Decoder.from_bytes(content)),
        (Fronts, "__call__", lambda: craft(toy_decoder, [recording])),
        (Folded, "predict", lambda: evaluate(toy_decoder, [toy_recording(1)])),
    ]:
        with monkeypatch.context() as patch, pytest.raises(InputError, match=r"memory.*'cpu'"):
            patch.setattr(owner, method, fail)
            work()

    monkeypatch.setattr(Folded, "predict", fail)
    judge, decisions = judged(toy_decoder, recording)  # The service goes on, and says why.
    assert not decisions and "out of memory" in judge.warning


def test_other_errors_are_not_taken_for_a_full_gpu():
    with pytest.raises(RuntimeError, match="illegal"), gpu_memory():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
