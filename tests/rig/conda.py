"""`python -m tests.rig.conda PREFIX CACHE SPEC...` installs packages from conda-forge.

It is a process of its own, and skips Python's shutdown, which a lingering thread of rattler's can abort.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix, cache, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, Path(prefix), cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)
