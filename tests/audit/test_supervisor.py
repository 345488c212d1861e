import pytest

from neurojam.audit.launcher.supervisor import Supervisor
from neurojam.core.live.address import free_port, listens
from neurojam.core.workers import WorkerLost
from waiting import until


def start_broker(supervisor):
    supervisor.start("broker", ["broker", f"--port={(port := free_port())}"])
    until(lambda: supervisor.check() or listens(port), timeout=120)
    return supervisor.children["broker"].process


def test_a_service_is_stopped_without_a_signal_so_it_ends_in_order_on_windows_too(monkeypatch):
    monkeypatch.setattr("neurojam.audit.launcher.supervisor.GRACE_S", 120)
    with Supervisor() as supervisor:
        process = start_broker(supervisor)
        monkeypatch.setattr(process, "terminate", process.kill)
    assert process.returncode == 0


@pytest.mark.only_on("linux", "darwin", why="Windows kills nothing for lack of memory")
def test_a_service_that_the_kernel_kills_is_no_fault_of_ours():
    with Supervisor() as supervisor:
        process = start_broker(supervisor)
        process.kill()
        process.wait()
        with pytest.raises(WorkerLost, match=r"^The broker was killed, perhaps for lack of memory"):
            supervisor.check()
