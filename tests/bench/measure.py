"""Times whole `ansible-playbook` runs against each other. A round runs every variant, so noise hits all alike."""

import contextlib
import dataclasses
import re
import statistics
import threading
from collections.abc import Callable
from pathlib import Path

import psutil

from tests.rig.playbook import Ansible

from . import profile


@dataclasses.dataclass(frozen=True)
class Variant:
    label: str
    tasks: list
    env: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The first variant is the baseline. `count()` starts a tally of requests, and returns what reads it."""

    title: str
    hosts: dict
    variants: list[Variant]
    variables: dict = dataclasses.field(default_factory=dict)
    count: Callable[[], Callable[[], str]] = lambda: lambda: "none"
    pattern: str = "all"
    reset: Callable[[], object] = lambda: None
    """Undoes what a run has left, before the next."""


def _peak(process):
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024
    return 0


@contextlib.contextmanager
def _watching_memory(ansible, interval):
    """Yield the peak resident megabytes of the broker and of the largest other process, as they are sampled."""
    peaks, done = {"broker": 0, "other": 0}, threading.Event()

    def sample():
        while not done.wait(interval):
            with contextlib.suppress(psutil.Error):
                brokers = ansible.brokers()
                for process in ansible.processes():
                    kind = "broker" if process in brokers else "other"
                    peaks[kind] = max(peaks[kind], _peak(process))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()


def compare(ansible: Ansible, comparison: Comparison, rounds: int):
    inventory = ansible.write("inventory.yml", {"all": {"hosts": comparison.hosts}})

    def run(variant):
        play = {
            "hosts": comparison.pattern,
            "gather_facts": False,
            "vars": comparison.variables,
            "tasks": variant.tasks,
        }
        playbook = ansible.write("playbook.yml", [play])
        comparison.reset()
        return profile.run_playbook(ansible, "-i", inventory, playbook, env=variant.env)

    # A first run of each warms the caches. Watching it takes time too, so it counts only where there are no rounds.
    costs, first = [], []
    for variant in comparison.variants:
        requests = comparison.count()
        with _watching_memory(ansible, 0.03 if rounds else 1) as peaks:
            first.append(run(variant))
        costs.append(f"{requests()} | {peaks['other']} | {peaks['broker'] or '-'}")
    runs = list(zip(*([[run(variant) for variant in comparison.variants] for _ in range(rounds)] or [first])))

    print(f"\n### {comparison.title}\n")
    _print_times(comparison.variants, [[elapsed for elapsed, _ in own] for own in runs], costs)
    _print_profiles(comparison.variants, [[parts for _, parts in own] for own in runs])


def _print_times(variants, times, costs):
    print("| Variant | Seconds | Ratio (range) | Difference | Requests | Ansible MB | Broker MB |\n" + "|---" * 7 + "|")
    for variant, own, cost in zip(variants, times, costs):
        pairs = list(zip(own, times[0]))
        ratios = [mine / base for mine, base in pairs]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        difference = statistics.median(mine - base for mine, base in pairs)
        print(f"| {variant.label} | {statistics.median(own):.2f} | {ratio} | {difference:+.2f} | {cost} |")


def _print_profiles(variants, profiles):
    print(f"\n| Processor seconds | {' | '.join(profile.PARTS)} |\n" + "|---" * (len(profile.PARTS) + 1) + "|")
    for variant, own in zip(variants, profiles):
        medians = [statistics.median(parts[part] for parts in own) for part in profile.PARTS]
        print(f"| {variant.label} | {' | '.join(f'{seconds:.2f}' for seconds in medians)} |", flush=True)
