import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from scienceworld.constants import BASEPATH

import hierwrap
from hierwrap.core.errors import MissingDependencyError
from hierwrap.envs.scienceworld import ScienceWorld, SimulatorError

OWNER = """
from hierwrap.envs.scienceworld import ScienceWorld
env = ScienceWorld()
env.reset()
print(env.simulator.jvm.pid, flush=True)
input()
"""


def wait_until_gone(jvm):
    """An orphan stays a zombie where the first process, as in a container, reaps none."""
    for _ in range(300):
        if not psutil.wait_procs([jvm], timeout=0.1)[1] or jvm.status() == psutil.STATUS_ZOMBIE:
            return
    pytest.fail("The JVM outlived its owner.")


def test_after_a_death_or_a_hang_the_error_is_clear_and_reset_works(caplog):
    with ScienceWorld(timeout=6) as env:
        first = env.reset(seed=0)[0]
        for fate, message in [
            (signal.SIGKILL, "lost its Java"),
            (signal.SIGSTOP, "no answer in 6"),
        ]:
            pid = env.simulator.jvm.pid
            os.kill(pid, fate)
            with pytest.raises(SimulatorError, match=f"{message}.*Call reset"):
                env.step("wait1")
            assert not psutil.pid_exists(pid)
            with pytest.raises(gym.error.ResetNeeded):
                env.step("wait1")
            assert env.reset(seed=0)[0] == first
        pid = env.simulator.jvm.pid
        env.close()
    assert not psutil.pid_exists(pid)
    gc.collect()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_failed_load_leaves_no_jvm():
    simulator = ScienceWorld().simulator
    with pytest.raises(SimulatorError, match="find-plant"):
        simulator.load("find-plant", 10**6, "")
    assert not psutil.pid_exists(simulator.jvm.pid)


@pytest.mark.parametrize("killed", [False, True])
def test_an_interpreter_leaves_no_jvm_and_no_file(killed, tmp_path):
    ids = Path(BASEPATH, "object_type_ids.tsv")
    written = ids.stat().st_mtime_ns
    places = {"PYTHONPATH": str(Path(hierwrap.__file__).parents[1]), "TMPDIR": str(tmp_path)}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], cwd=tmp_path, env=os.environ | places, **pipes
    ) as owner:
        jvm = psutil.Process(int(owner.stdout.readline()))
        if killed:
            owner.kill()
        assert owner.communicate(b"\n")[1] == b""
    wait_until_gone(jvm)
    assert not list(tmp_path.iterdir())
    assert ids.stat().st_mtime_ns == written


def test_without_java_one_line_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(MissingDependencyError, match="apt install default-jre") as caught:
        gym.make("HierScienceWorld-v0")
    assert "\n" not in str(caught.value)


def test_a_java_that_does_not_start_is_named(monkeypatch, tmp_path):
    (tmp_path / "java").write_text("#!/bin/sh\necho Too old\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SimulatorError, match=r"did not start \(it said: Too old"):
        ScienceWorld().reset()
