"""Figures that need no pyplot."""

from io import BytesIO

from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows even if no Matplotlib backend has been loaded."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png")
        return buffer.getvalue()


def shorten(label: object, length: int) -> str:
    """Cut a label to at most `length` characters."""
    text = str(label)
    return text if len(text) <= length else text[: length - 1] + "…"
