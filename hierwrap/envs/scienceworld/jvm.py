"""A Java process that runs ScienceWorld's jar, and never outlives the Python that started it.

Python calls into it through Py4J, whose *gateway* is the connection over a local port. The
*patch* is a copy of two of the jar's classes, changed to make the simulator repeatable and quick.
"""

import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from py4j.java_gateway import GatewayClient, GatewayParameters, JavaGateway, JVMView, find_jar_path
from py4j.protocol import Py4JError, Py4JJavaError, Py4JNetworkError
from scienceworld.constants import JAR_PATH

from hierwrap.core.errors import HierwrapError
from hierwrap.envs.java import find_java
from hierwrap.envs.scienceworld.patch import CLASSES, write_patch

_START_SECONDS = 60.0
_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-Xms320m",  # The heap starts at its largest size.
    "-Xmx320m",
    "-Xmn200m",  # Nearly all objects die within an episode.
    "-XX:+UseSerialGC",
    "-XX:+UseTransparentHugePages",
    "-XX:-UsePerfData",  # A killed JVM would leave its counters' file behind.
    "-Xlog:disable",  # Warnings go to standard output, where the port is expected.
    "-Duser.language=en",  # Numbers in observations are formatted by the locale.
    "-Duser.country=US",
)


class SimulatorError(HierwrapError, RuntimeError):
    """The simulator died, hung or raised. The next ``reset`` starts a new one."""


class Jvm:
    """One Java process. Use ``classes`` and its objects only inside ``with jvm.guard()``."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._gateway: JavaGateway | None = None
        with tempfile.TemporaryDirectory() as folder:
            write_patch(Path(JAR_PATH), Path(folder))
            self._process = _launch(folder)
            self._finalizer = weakref.finalize(self, _kill, self._process, os.getpid())
            with self.guard():
                self._gateway = _connect(self._process, timeout)
                self.classes = self._gateway.jvm
                _silence(self.classes)
                for name in CLASSES:  # Load the patched classes while their files are still there.
                    self.classes.Class.forName(name.replace("/", "."))

    @property
    def pid(self) -> int:
        """The Java process's id."""
        return self._process.pid

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return not self._finalizer.alive

    @property
    def running(self) -> bool:
        """Whether the Java process is alive. It can die without being closed."""
        return self._process.poll() is None

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Stop the process if a call fails or is interrupted, as its state is then unknown."""
        try:
            yield
        except Py4JError as error:
            cause = self._diagnose(error)
            self.close()
            raise SimulatorError(f"ScienceWorld {cause}. Call reset() to restart it.") from None
        except (KeyboardInterrupt, SimulatorError):
            self.close()
            raise

    def close(self) -> None:
        """Stop the process. A second call does nothing, and nor does a call in a fork."""
        was_stopped = self._finalizer()
        if was_stopped and self._gateway is not None:
            self._gateway.close()

    def _diagnose(self, error: Py4JError) -> str:
        """Return what went wrong, as words that complete the sentence "ScienceWorld ..."."""
        if isinstance(error, Py4JJavaError):
            return f"raised {error.java_exception.toString()}"
        if isinstance(getattr(error, "cause", None), TimeoutError):
            return f"gave no answer in {self._timeout:g} s (the argument `timeout`)"
        if isinstance(error, Py4JNetworkError):
            return "lost its Java process"
        return f"refused a call; hierwrap is written for its version 1.2.3 ({error})"


class _Client(GatewayClient):
    """Sends a command once. The stock client repeats it, which could play an action twice."""

    def __init__(self, parameters: GatewayParameters, process: subprocess.Popen[str]) -> None:
        super().__init__(gateway_parameters=parameters)
        self._process = process

    def send_command(self, command: str, retry: bool = False, binary: bool = False) -> str:
        connection = self._get_connection()
        try:
            response = connection.send_command(command)
        except BaseException:
            connection.close()
            raise
        self._give_back_connection(connection)
        return response

    def garbage_collect_object(self, target_id: str) -> None:
        # Otherwise each object that outlives the JVM would knock at its port, and log an error.
        if self._process.poll() is None:
            super().garbage_collect_object(target_id)


class _Gateway(JavaGateway):
    """A gateway that sends its commands through `_Client`."""

    def __init__(self, parameters: GatewayParameters, process: subprocess.Popen[str]) -> None:
        self._process = process
        super().__init__(gateway_parameters=parameters)

    def _create_gateway_client(self) -> _Client:
        return _Client(self.gateway_parameters, self._process)


def _launch(patch_folder: str) -> subprocess.Popen[str]:
    """Start Java, with the patched classes ahead of the jar's on the class path."""
    class_path = os.pathsep.join([patch_folder, find_jar_path(), JAR_PATH])
    # Its standard input closes however this interpreter ends, and the JVM then exits.
    server = ["py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"]  # 0: any port
    return subprocess.Popen(
        [find_java(), *_OPTIONS, "-classpath", class_path, *server],
        # The simulator keeps object_type_ids.tsv in its folder, and writes it where it is missing.
        cwd=Path(JAR_PATH).parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # Ctrl-C is for Python to handle.
    )


def _connect(process: subprocess.Popen[str], timeout: float) -> JavaGateway:
    """Return a gateway to a new process, which first prints its port and its access token."""
    assert process.stdout is not None
    watchdog = threading.Timer(_START_SECONDS, process.kill)
    watchdog.start()
    try:
        port = process.stdout.readline().strip()
        token = process.stdout.readline().strip()
    finally:
        watchdog.cancel()
    if not port.isdigit():
        said = f"{port} {token}".strip() or "nothing"
        raise SimulatorError(f"Java did not start (it said: {said}). Check `java -version`.")
    parameters = GatewayParameters(port=int(port), auth_token=token, read_timeout=timeout)
    return _Gateway(parameters, process)


def _silence(classes: JVMView) -> None:
    """Discard the simulator's debugging output, which would fill the pipe."""
    io = classes.java.io
    nowhere = io.BufferedOutputStream(io.FileOutputStream(os.devnull))
    classes.System.setOut(io.PrintStream(nowhere))


def _kill(process: subprocess.Popen[str], parent_pid: int) -> bool:
    """Stop the process and return true, unless this is a fork of the process that started it."""
    if os.getpid() != parent_pid:
        return False
    with process:
        process.kill()
    return True
