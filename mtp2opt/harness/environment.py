"""The machine and the versions behind a measurement."""

import os
import platform
import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = "mtp2opt", "numpy", "scipy", "numba", "cvxpy", "ecos", "clarabel", "scs", "qdldl"


def machine() -> dict[str, Any]:
    """Describe the processor, the system and the numerical libraries, but no host or user.

    Examples
    --------
    >>> machine()["cores"] >= 1
    True
    """
    return dict(_machine())


def machine_line() -> str:
    """Put `machine` in one line."""
    facts = machine()
    hardware = "{}, {} cores, {}".format(*map(facts.pop, ("processor", "cores", "system")))
    return f"{hardware}; " + ", ".join(f"{name} {version}" for name, version in facts.items())


@cache
def _machine() -> dict[str, Any]:
    facts = {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts


def _processor() -> str:
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.processor() or platform.machine()
