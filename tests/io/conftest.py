import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text, exactly as given, and return its path."""

    def save(text, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save
