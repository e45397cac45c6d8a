import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "comparisons"


@pytest.mark.parametrize(
    ("paper", "number"), [*(("mtp2", k) for k in range(2, 7)), *(("linf", k) for k in (1, 2, 3))]
)
def test_the_quick_reproductions_run(tmp_path, monkeypatch, paper, number):
    (words := tmp_path / "words.csv").write_text("word,count\nthe,50\nof,30\nrose,2\n")
    extra = ["--words", str(words)] if (paper, number) == ("linf", 3) else []
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(sys, "argv", ["", str(number), "--folder", str(tmp_path), *extra])
    runpy.run_path(str(SCRIPTS / f"{paper}_figures.py"), run_name="__main__")
    assert (tmp_path / f"{paper}-figure{number}.png").read_bytes().startswith(b"\x89PNG")
