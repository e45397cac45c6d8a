import pytest

from mtp2opt.harness import Command


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"Rscript C:\work\fit.R {input}", ["Rscript", r"C:\work\fit.R", "{input}"]),
        (r'"C:\Program Files\R\R.exe" \\host\a.R', [r"C:\Program Files\R\R.exe", r"\\host\a.R"]),
        (r"awk '{print $1 \n}' 'C:\'", ["awk", r"{print $1 \n}", "C:\\"]),
    ],
)
def test_backslashes_in_paths_are_kept(text, words):
    assert list(Command(text).words) == words
    assert eval(repr(Command(text))).words == tuple(words)


@pytest.mark.skipif("os.name == 'nt'", reason="a backslash escapes nothing there")
def test_a_backslash_still_escapes_a_space_or_a_quote():
    assert Command(r'run my\ fit.R "say \"a\""').words == ("run", "my fit.R", 'say "a"')
