"""Child processes that never outlive their parent, and workers that run calls in them.

A parent and its child exchange pickles over pipes of their own. What either has received from
elsewhere, such as an upload, crosses as plain bytes or text inside one, and is never unpickled.
"""

import atexit
import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pkgutil import resolve_name
from queue import SimpleQueue
from subprocess import PIPE, Popen
from typing import IO, Any

from .errors import InputError, current_spelling, spelled
from .memory import describe_lack, lack_of_memory, prepare_for_limit
from .progress import Progress
from .waiting import interruptibly

GRACE_S = 4.0  # from the request to stop until the kill
REPORT_EVERY_S = 0.1
NICENESS = 10
_FULL_COLLECTION_AFTER = 150  # of the middle generation; Python's 10 come often in torch's import
# Our processes share the cores among themselves, so pools of threads would only spin.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def spare_collections() -> None:
    """For a process of our own: keep the cycle collector from walking what the imports make.

    That would take about a third of a short command's time. Young garbage is collected as usual.
    """
    young, older, _ = gc.get_threshold()
    gc.set_threshold(young, older, _FULL_COLLECTION_AFTER)
    atexit.register(_spare_the_last_collection)


def _spare_the_last_collection() -> None:
    """Unless torch has loaded Triton, which lists all that is left at the exit as a leak."""
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def start_process(
    command: Sequence[str], environment: Mapping[str, str] = os.environ, **options: Any
) -> Popen[bytes]:
    """``Popen`` for a command that begins with our Python, whose process it then really is."""
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        # A virtual environment's python.exe only starts the real one. This is how it does that.
        command = [vars(sys)["_base_executable"], *command[1:]]
        environment = {**environment, "__PYVENV_LAUNCHER__": sys.executable}
    return Popen(command, env=environment, **options)


def start_child(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    alone: bool = False,
    is_service: bool = False,
    **options: Any,
) -> Popen:
    """Start a process that makes a ``Parent``. It finds the modules that this one finds.

    It has one thread for numerical work, unless it works ``alone``. Ctrl-C goes to the parent
    alone: a service has a process group of its own, and a worker, which Ctrl-Z must reach, is deaf.
    """
    ours = {**({} if alone else ONE_THREAD), "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    elif is_service:
        options["process_group"] = 0
    with ExitStack() as stack:
        if sys.platform != "win32" and not is_service:  # It inherits this thread's mask.
            earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, earlier)
        return start_process(command, {**environment, **ours}, stdin=PIPE, stdout=PIPE, **options)


def _send(pipe: IO[bytes], message: object) -> None:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    with suppress(OSError, ValueError):  # The other end is gone, which reading from it shows.
        pipe.writelines([b"\npickle %d\n" % len(content), content])
        pipe.flush()


def receive(pipe: IO[bytes]) -> Iterator[bytes]:
    """Each whole pickle until the pipe closes, without what a child printed as it started."""
    with suppress(OSError, ValueError):
        for line in pipe:
            if header := re.fullmatch(rb"pickle (\d+)\n", line):
                content = pipe.read(int(header[1]))
                if len(content) == int(header[1]):
                    yield content
                del content  # It may hold recordings, and the next can be long in coming.


class Parent:
    """A child's end of the pipes. Once it is made, this process ends when its parent does."""

    def __init__(self) -> None:
        self.requests: SimpleQueue[bytes] = SimpleQueue()
        self._pipe = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)  # What is printed from now on joins the log.
        # On Windows a DLL that inspects standard input as it loads, as SciPy's OpenBLAS does,
        # would wait for ever behind our read. So the pipe moves, and standard input is empty.
        incoming = os.fdopen(os.dup(0), "rb")
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        threading.Thread(target=self._listen, args=[incoming], name="parent", daemon=True).start()

    def send(self, message: object) -> None:
        with self._lock:
            _send(self._pipe, message)

    def _listen(self, incoming: IO[bytes]) -> None:
        """The parent closes the pipe to stop us, and so does its end, even by SIGKILL."""
        with incoming, suppress(MemoryError):
            for request in receive(incoming):
                self.requests.put(request)
                del request
        signal.raise_signal(signal.SIGTERM)
        time.sleep(GRACE_S)
        os._exit(1)


class WorkerError(RuntimeError):
    """A call has no result. Unless a subclass says otherwise, that is a fault of ours."""


class WorkerLost(WorkerError):
    """The process was killed or ran out of memory, or the worker was closed."""


class WorkerBusy(WorkerError):
    """Too many calls are waiting."""


class Worker:
    """Runs calls in a process of its own, one at a time and on one thread.

    The process starts with the first call, keeps what it has loaded, and is replaced if it dies.
    It does not import the caller's script, which therefore needs no ``__main__`` guard.

    Args:
        low_priority: Whether to yield the CPU to other processes, such as those of a live bench.
        max_calls: How many calls may run or wait at once.
        alone: Whether nothing else of ours is at work, so that it may have the usual threads.
    """

    def __init__(
        self, *, low_priority: bool = False, max_calls: int = sys.maxsize, alone: bool = False
    ) -> None:
        self._alone = alone
        program = f"from {__name__} import _serve; _serve({low_priority=})"
        self._command = [sys.executable, "-P", "-c", program]
        self._max_calls = max_calls
        self._places = threading.Semaphore(max_calls)
        self._turn = threading.Lock()  # held for a whole call
        self._lock = threading.RLock()  # held to start or end the process
        self._process: Popen[bytes] | None = None
        self._closed = False

    def call(
        self,
        function: Callable[..., Any] | str,
        /,
        *arguments: Any,
        progress: Progress | None = None,
        **keywords: Any,
    ) -> Any:
        """Wait for our turn, and give ``function(*arguments, **keywords)``.

        Args:
            function: One at the top of a module, or its ``module:name`` if this process should
                not import it. Its messages spell options as the caller's do.
            *arguments: They, and the result, must be picklable.
            progress: If given, the function gets a ``progress`` whose reports arrive here. Raising
                from it ends the process.
            **keywords: Likewise picklable.

        Raises:
            InputError: The function raised one.
            WorkerError: It raised anything else, or did not run to its end.
        """
        request = function, arguments, keywords, progress is not None, current_spelling()
        if not self._places.acquire(blocking=False):
            raise WorkerBusy(f"{self._max_calls} requests are waiting. Try again in a moment.")
        try:
            with self._turn:
                kind, value = self._exchange(request, progress)
        finally:
            self._places.release()
        if kind == "error":
            raise value
        return value

    def close(self) -> None:
        """End the process at once, from any thread. Running and later calls are ``WorkerLost``."""
        self._closed = True
        self._stop()

    def _exchange(self, request: object, progress: Progress | None) -> tuple[str, Any]:
        process = self._start()
        assert process.stdin and process.stdout
        try:
            interruptibly(_send, process.stdin, request)
            answers = receive(process.stdout)
            while answer := interruptibly(next, answers, b""):
                kind, value = pickle.loads(answer)
                if kind == "lost":
                    raise WorkerLost(value)
                if not (progress and kind == "progress"):
                    return kind, value
                progress(*value)
            raise WorkerLost(
                f"The worker process ended with status {process.wait()}, perhaps for lack of "
                "memory. Try again, or with a smaller model."
            )
        except BaseException:  # It may still be at work, and would answer the next call.
            self._stop()
            raise

    def _start(self) -> Popen[bytes]:
        with self._lock:
            if self._process and self._process.poll() is not None:
                self._stop()
            if self._closed:
                raise WorkerLost("The worker process was stopped.")
            if self._process is None:
                self._process = start_child(self._command, os.environ, alone=self._alone)
            return self._process

    def _stop(self) -> None:
        with self._lock:
            if self._process:
                with suppress(OSError), self._process:  # It closes the pipes, and waits.
                    self._process.kill()
                self._process = None


def _serve(low_priority: bool) -> None:
    """The whole life of a worker's process."""
    if low_priority and sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    elif low_priority:
        os.nice(NICENESS)
    spare_collections()
    prepare_for_limit()
    parent = Parent()
    while True:
        try:
            parent.send(("result", _run_next(parent)))
        except Exception as error:
            parent.send(_answer_to(error))


def _answer_to(error: Exception) -> tuple[str, object]:
    if cause := lack_of_memory(error):  # The parent ends us, which gives all of it back.
        return "lost", describe_lack(cause)
    if isinstance(error, InputError):  # A subclass could make the parent import its module.
        return "error", InputError(str(error))
    traceback.print_exception(error)
    return "error", WorkerError(f"This is a fault in neurojam. Please report it: {error!r}")


def _run_next(parent: Parent) -> object:
    function, arguments, keywords, wants_progress, spelling = pickle.loads(parent.requests.get())
    due = 0.0

    def progress(done: float, note: str) -> None:
        nonlocal due
        # A note that is more than text holds a value, so it is never left out. Nor is the end.
        if type(note) is not str or done >= 1:
            parent.send(("progress", (float(done), note)))
        elif time.monotonic() >= due:
            due = time.monotonic() + REPORT_EVERY_S
            parent.send(("progress", (float(done), note)))

    if wants_progress:
        keywords["progress"] = progress
    if isinstance(function, str):
        function = resolve_name(function)
    with spelled(spelling):
        return function(*arguments, **keywords)
