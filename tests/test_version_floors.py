import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("qdldl", "0.1.7.post1"),
        ("scs", "3.2.4.post2"),
        ("matplotlib", "3.8.3"),
        ("pandas", "2.2.1"),
    ],
)
def test_builds_that_fail_under_numpy_2_are_ruled_out(name, version):
    [allowed] = (r.specifier for r in map(Requirement, PROJECT["dependencies"]) if r.name == name)
    assert version not in allowed
