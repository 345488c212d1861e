"""The check of a device: run on the CPU, and with faults put in where a GPU would be."""

import warnings

import pytest
import torch

from neurojam.audit.diagnosis import _device
from neurojam.core import InputError
from neurojam.decoder import Network, choose_device, device
from neurojam.decoder.device import CPU, find_fault

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "CUDA initialization: The NVIDIA driver on your system is too old (found 11040)"


@pytest.fixture(autouse=True)
def _in_a_new_process():
    remembered = (device._automatic, device._find_gpus, device._checked_gpu)
    for each in remembered:
        each.cache_clear()
    yield
    for each in remembered:
        each.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    """Puts in a GPU that computes on the CPU, after ``fault`` has been done to each network."""

    def install(fault):
        results, visits = device._results, []

        def faulty(network, *_):
            visits.append(network)
            torch.rand(1)  # A GPU draws other random numbers.
            with torch.no_grad():
                fault(network)
            return network

        def on_the_cpu(model, where):
            with monkeypatch.context() as patch:
                if where.type == "cuda":
                    patch.setattr(Network, "to", faulty)
                return results(model, CPU)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(device, "_results", on_the_cpu)
        return visits

    return install


def raising(error):
    def fault(_):
        raise error

    return fault


def scaling(factor):
    def fault(network):
        for weight in network.parameters():
            weight.mul_(factor)

    return fault


def test_the_cpu_passes_under_inference_mode_and_draws_no_random_number():
    before = torch.get_rng_state()
    with torch.inference_mode():
        assert find_fault(CPU) is None
    assert torch.equal(torch.get_rng_state(), before)


def test_a_device_that_computes_nothing_fails():
    assert "cannot run EEGNet" in find_fault(torch.device("meta"))


def test_a_gpu_that_differs_by_rounding_is_taken_and_checked_once(gpu, caplog):
    visits = gpu(scaling(1 + 1e-6))
    assert choose_device("auto") == choose_device("cuda") == torch.device("cuda:0")
    assert len(visits) == len(device.CHECKED_MODELS)
    assert not caplog.text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (raising(RuntimeError(f"{NO_KERNEL}\nFor debugging")), rf"EEGNet \({NO_KERNEL}\)"),
        (raising(torch.OutOfMemoryError("CUDA out of memory")), "out of memory"),
        (scaling(1.05), "differs from the CPU"),
        (scaling(torch.nan), "differs from the CPU"),
    ],
)
def test_a_gpu_that_fails_is_left_with_the_reason(gpu, caplog, fault, cause):
    gpu(fault)
    assert choose_device("auto") == choose_device("auto") == CPU
    with pytest.raises(InputError, match=rf"{cause}.*device='cpu'") as refusal:
        choose_device("cuda")
    (warning,) = caplog.messages
    state, detail = _device("auto")
    assert refusal.value.reason in warning
    assert (state, refusal.value.reason in detail) == ("warning", True)
    assert _device("cpu")[0] == "ok"


def test_a_driver_that_is_too_old_is_named(monkeypatch, caplog):
    def complain():
        warnings.warn(f"{OLD_DRIVER}. (Triggered internally at a.cpp:1.)", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", complain)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # It asks NVML, and not CUDA.
    assert choose_device("auto") == CPU
    assert caplog.messages[0].endswith(f"{OLD_DRIVER}.")
    with pytest.raises(InputError, match="driver on your system is too old"):
        choose_device("cuda")


def test_a_machine_with_no_gpu_runs_no_check_and_says_nothing(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delattr(device, "find_fault")
    assert choose_device("auto") == CPU
    assert not caplog.text
