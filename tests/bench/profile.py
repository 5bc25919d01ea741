"""Tells which processes spend the processor time of one `ansible-playbook` run. It needs Linux."""

import collections
import contextlib
import ctypes
import os
import time

import psutil

PARTS = ("Main process", "Workers and ssh", "Broker", "Servers")
PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """Become the parent of the broker and of ssh's masters, so that their times can be read after they have ended."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("prctl refused to make this process a subreaper")


def run_playbook(ansible, *arguments, env):
    """Run `ansible-playbook`. Return its seconds by the clock, and the processor seconds of each of `PARTS`."""
    before = _processor_seconds(main_pid=None)
    started = time.perf_counter()
    with ansible.start("playbook", *arguments, env=env) as main:
        output = main.stdout.read()
        # An ended process keeps its times until it is reaped.
        os.waitid(os.P_PID, main.pid, os.WEXITED | os.WNOWAIT)
        elapsed = time.perf_counter() - started
        while ansible.brokers():
            time.sleep(0.02)
        after = _processor_seconds(main.pid)
    assert main.returncode == 0, output
    return elapsed, {part: after[part] - before[part] for part in PARTS}


def _processor_seconds(main_pid):
    """Add up what this process and its descendants have used so far. This process holds the emulated servers."""
    seconds = collections.Counter({"Servers": time.process_time()})
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            own, of_children = times.user + times.system, times.children_user + times.children_system
            if process.pid == main_pid:
                seconds.update({"Main process": own, "Workers and ssh": of_children})
            else:
                seconds[_part_of(process)] += own + of_children
    return seconds


def _part_of(process):
    if process.name().startswith("python"):
        return "Broker"
    return "Workers and ssh" if process.name() == "ssh" else "Servers"
