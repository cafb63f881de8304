"""cotan train --checkpoint --resume, killed at random moments and started again each time."""

import json
import os
import random
import shutil
import signal
import stat
import subprocess
import time
from collections import Counter
from pathlib import Path

from support import COTAN, ENVIRONMENT
from test_training import NOISY, RESUMABLE, Folder

KILLS, KILLS_IN_SAVES, MOST_TRIES = 100, 30, 500
RUN = f"{RESUMABLE} --steps 150 --threads 1"
SAVING = "--json --checkpoint @c --checkpoint-every 1 --resume"
# LeakSanitizer traces the process as it exits, and a SIGSTOP then would never be reported.
STOPPABLE = ENVIRONMENT | {"LSAN_OPTIONS": "detect_leaks=0"}


def writes_in(pid, folder):
    """Whether the process has a file open for writing there."""
    return any(
        link.lstat().st_mode & stat.S_IWUSR and link.readlink().parent == folder
        for link in Path(f"/proc/{pid}/fd").iterdir()
    )


def hold_still(pid, folder, delay):
    """Stops the process after the delay, and tells whether it is saving. None if it has ended."""
    time.sleep(delay)
    os.kill(pid, signal.SIGSTOP)
    event = os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return writes_in(pid, folder.path / "c") if event.si_code == os.CLD_STOPPED else None


def kill_a_run(folder, lines, delay, waits_for_a_save):
    """Gives what it was doing, or "ended", and the steps that it told of."""
    words = [COTAN, *folder.words(f"{RUN} {SAVING}")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=STOPPABLE, **pipes) as process:
        told = [process.stdout.readline() for _ in range(lines)]
        saving = hold_still(process.pid, folder, delay)
        while waits_for_a_save and saving is False:
            os.kill(process.pid, signal.SIGCONT)
            saving = hold_still(process.pid, folder, 1e-5)
        process.kill()
        told += process.stdout.readlines()
        assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
    doing = "ended" if process.returncode == 0 else "saving" if saving else "other"
    return doing, [json.loads(line) for line in told if line]


def test_every_resume_ends_with_the_same_bits(tmp_path):
    folder = Folder(tmp_path.resolve()).prepare(graph=NOISY)
    losses = [step["loss"] for step in folder.steps(RUN)]
    unbroken = folder.out.read_bytes()

    def seconds_to_finish():
        began = time.monotonic()
        folder.train(f"{RUN} {SAVING}")
        return time.monotonic() - began

    step_seconds, start_seconds = seconds_to_finish() / len(losses), seconds_to_finish()
    checkpoint = (folder.path / "c/checkpoint.safetensors").read_bytes()

    def check_the_end_and_start_afresh():
        assert folder.out.read_bytes() == unbroken
        assert [file.read_bytes() for file in (folder.path / "c").iterdir()] == [checkpoint]
        shutil.rmtree(folder.path / "c")
        folder.out.unlink()

    check_the_end_and_start_afresh()
    rng, kills, saved = random.Random(0), Counter(), 0
    while kills["saving"] + kills["other"] < KILLS or kills["saving"] < KILLS_IN_SAVES:
        assert kills.total() < MOST_TRIES, kills
        # Most come soon after a step, and the others while it starts and loads.
        lines = int(rng.random() < 0.8)
        delay = rng.random() * (step_seconds if lines else start_seconds)
        # On a fast disk, few would come in a save by chance.
        too_few = kills["saving"] * KILLS < kills.total() * KILLS_IN_SAVES
        doing, steps = kill_a_run(folder, lines, delay, lines and too_few)
        kills[doing] += 1
        for step in steps:
            # A step is told of once it is saved, so none may come twice.
            assert step["step"] > saved
            assert step["loss"] == losses[step["step"] - 1]
            saved = step["step"]
        assert not folder.out.exists() or folder.out.read_bytes() == unbroken
        if doing == "ended":
            check_the_end_and_start_afresh()
            saved = 0
    folder.train(f"{RUN} {SAVING}")
    check_the_end_and_start_afresh()
    print(kills)
