"""Install the oldest versions that pyproject.toml allows in a fresh venv, and run the tests there.

Run it with the oldest supported Python. Any arguments go to pytest.
"""

import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]


def floors() -> list[str]:
    """Pin each requirement of the package, its Dask extra and its tests to its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    listed = [*project["dependencies"], *extras["dask"], *extras["test"]]
    others = [each for each in listed if not each.startswith(project["name"])]
    if unbounded := [each for each in others if ">=" not in each.partition(";")[0]]:
        sys.exit(f"No floor is stated for {', '.join(unbounded)}")
    return [each.replace(">=", "==", 1) for each in others]


def main() -> int:
    print(*(pins := floors()), sep="\n", flush=True)
    with TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
        install = [python, "-m", "pip", "install", "--quiet", "--editable", ROOT, *pins]
        test = [python, "-m", "pytest", *sys.argv[1:]]
        # Kernels compiled by this Numba must not replace those in the checkout's cache.
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        return subprocess.call(install) or subprocess.call(test, cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main())
