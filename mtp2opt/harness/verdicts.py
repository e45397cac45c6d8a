"""The report of a cross-check: verdicts, answers and traces."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import nan
from typing import TYPE_CHECKING, Any, Self

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.harness.kept import ByRun, take_out, unpack
from mtp2opt.harness.store import Finished, Header, Row
from mtp2opt.harness.study import Study, duration, grouped, number, text_table
from mtp2opt.solvers.trace import COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CLAIMS_OF_SUCCESS = "optimal", "returned"
_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Study):
    """What `cross_check` found: one row for each problem and solver.

    The columns of `to_frame` are:

    - ``verdict``: "passed" or "failed" by the certificate; "error"; "timeout"; "infeasible" if
      the solver rightly found no solution; "skipped" if a built-in one does not take the problem.
    - ``ok``: false for "failed", "error" and "timeout".
    - ``claimed``: the solver's own status, or "returned" if it has none.
    - ``residual``, ``worst``, ``gap``, ``tol``: the certificate.
    - ``distance``: the L1 distance in p from the best certified answer, that of ``reference``.
    - ``seconds``: one run's time. Use `compare_runtimes` to measure speed.
    - ``note``: why it failed and where, or why there is no certificate.

    Attributes
    ----------
    answers : dict
        Each solver's table under ``(problem, solver)``, or the solver alone if there is one
        problem. That of "auto" is among them if no other passed.

    Examples
    --------
    >>> from mtp2opt.harness import cross_check
    >>> report = cross_check([[1, 3], [3, 1]], solvers=["dykstra", lambda y: y / y.sum()])
    >>> [(row["solver"], row["worst"]) for row in report.failures]
    [('lambda', 'primal')]
    """

    kind = "cross_check"

    answers: ByRun[Floats] = field(default_factory=ByRun)
    _points: ByRun[Any] = field(default_factory=ByRun)
    _labels: ByRun[Any] = field(default_factory=ByRun)

    @classmethod
    def of(cls, header: Header, finished: Finished) -> Self:
        """Assemble a result, with the answers and traces apart from the rows."""
        report = super().of(header, finished)
        rows = [dict(row) for row in report.rows]
        answers = take_out(rows, "optimum", "reference", unpack) | take_out(
            rows, "answer", "solver", unpack
        )
        points = ByRun(take_out(rows, "trace", "solver", list))
        labels = ByRun(take_out(rows, "labels", "solver", list))
        return replace(report, rows=rows, answers=ByRun(answers), _points=points, _labels=labels)

    @property
    def traces(self) -> ByRun[DataFrame]:
        """Each solver's iteration, seconds and residual, like `answers`, if ``trace=True``."""
        import pandas as pd

        return ByRun(
            {run: pd.DataFrame(points, columns=COLUMNS) for run, points in self._points.items()}
        )

    def plot(self, solver: str | None = None, problem: str | None = None) -> Figure:
        """Draw an answer, the best certified one, and their difference.

        Parameters
        ----------
        solver, problem : str, optional
            Whose answer, to which problem. By default, the one furthest from the optimum.

        Examples
        --------
        >>> from mtp2opt.harness import cross_check
        >>> report = cross_check([[1, 3], [3, 1]], solvers=[lambda y: y / y.sum()])
        >>> figure = report.plot("lambda")
        """
        from mtp2opt.plot.residuals import plot_difference

        rows = [
            row
            for row in self.rows
            if solver in (None, row["solver"])
            and problem in (None, row["problem"])
            and {(row["problem"], row[who]) for who in ("solver", "reference")}
            <= self.answers.keys()
        ]
        if not rows:
            raise InputError("there is no such answer, or no certified one to draw it against")
        row = max(rows, key=lambda row: (not row["ok"], row["distance"]))
        answer, optimum = (
            self.answers[row["problem"], row[who]] for who in ("solver", "reference")
        )
        title = f"{row['solver']} on {row['problem']}: {row['note'] or row['verdict']}"
        labels = self._labels.get((row["problem"], row["solver"]))
        return plot_difference(answer, optimum, (row["solver"], row["reference"]), labels, title)

    def plot_convergence(self, x: str = "seconds") -> Figure:
        """Draw each solver's residual against "seconds" or "iteration", given ``trace=True``.

        Examples
        --------
        >>> from mtp2opt.harness import cross_check
        >>> report = cross_check([[1, 3], [3, 1]], solvers=["interior"], trace=True)
        >>> figure = report.plot_convergence()
        """
        from mtp2opt.plot.curves import plot_curves

        if x not in COLUMNS[:2] or not self._points:
            raise InputError('this needs trace=True, and x="seconds" or "iteration"')
        panels: dict[str, dict[str, Any]] = {}
        for (problem, solver), trace in self.traces.items():
            # An exact answer has no place on a logarithmic axis.
            panels.setdefault(problem, {})[solver] = trace[x], trace["residual"].clip(lower=1e-16)
        return plot_curves(panels, xlabel=x, ylabel="largest residual")

    @property
    def failures(self) -> list[Row]:
        """The rows with a wrong answer, an exception or a time-out."""
        return [row for row in self.rows if not row["ok"]]

    @property
    def ok(self) -> bool:
        """Whether some answer passed, and no solver was wrong, raised or ran out of time."""
        passed = any(row["verdict"] == "passed" for row in self.rows)
        return passed and not self.failures and not self.missing

    def __bool__(self) -> bool:
        return self.ok

    def _describe(self) -> str:
        if len(grouped(self.rows, "problem")) == 1:
            parts = [_listing(self.rows, "solver")]
        else:
            parts = [self._tally()]
            if self.failures:
                parts.append(_listing(self.failures[:_SHOWN], "problem", "solver"))
                if (more := len(self.failures) - _SHOWN) > 0:
                    parts[-1] += f"\nand {more:,} more"
        runs = sum(row["verdict"] != "skipped" for row in self.rows)
        if self.failures:
            return "\n\n".join([*parts, f"FAILED: {len(self.failures):,} of {runs:,} runs."])
        verdict = (
            f"OK: {runs:,} of {runs:,} runs are right." if self.ok else "Nothing is certified."
        )
        return "\n\n".join([*parts, "No failure so far." if self.missing else verdict])

    def _tally(self) -> str:
        lines = []
        for (solver,), rows in grouped(self.rows, "solver").items():
            tried = [row for row in rows if row["verdict"] != "skipped"]
            wrong = [row for row in rows if row["verdict"] == "failed"]
            distances = [row["distance"] for row in rows if row["distance"] >= 0]
            lines.append(
                [
                    solver,
                    f"{sum(row['ok'] for row in tried)} of {len(tried)}",
                    sum(row["claimed"] in _CLAIMS_OF_SUCCESS for row in wrong),
                    number(max(distances, default=nan), ".1e"),
                    duration(sum(row["seconds"] for row in rows if row["seconds"] >= 0)),
                ]
            )
        return text_table(["solver", "right", "false claims", "worst distance", "time"], lines)


def _listing(rows: list[Row], *names: str) -> str:
    lines = [
        [
            *(row[name] for name in names),
            row["verdict"] if row["ok"] else row["verdict"].upper(),
            row["claimed"] or "-",
            f"{row['residual']:.1e} ({row['worst']})" if row["worst"] else "-",
            number(row["tol"], ".0e"),
            number(row["distance"], ".1e"),
            duration(row["seconds"]),
        ]
        for row in rows
    ]
    header = [*names, "verdict", "claimed", "largest residual", "tol", "distance", "time"]
    notes = [
        ", ".join(" on ".join(row[name] for name in names[::-1]) for row in alike) + f": {note}"
        for (note,), alike in grouped(rows, "note").items()
        if note
    ]
    return "\n".join([text_table(header, lines), *notes])
