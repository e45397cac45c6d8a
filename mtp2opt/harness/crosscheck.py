"""Run solvers on the same problems, and judge every answer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import nan
from typing import TYPE_CHECKING, Any, Self, Unpack

from mtp2opt.arrays import Floats, check_positive
from mtp2opt.errors import InputError
from mtp2opt.estimators.statement import Constraints
from mtp2opt.harness.cases import Case, as_cases
from mtp2opt.harness.kept import ByRun, pack, take_out, unpack
from mtp2opt.harness.process import study_token
from mtp2opt.harness.runner import Running, run
from mtp2opt.harness.store import Finished, Header, Row
from mtp2opt.harness.study import Study, duration, grouped, number, text_table
from mtp2opt.harness.trial import (
    Entrant,
    Terms,
    Trial,
    as_entrants,
    attempt,
    distance,
    judged,
    reference,
)
from mtp2opt.labelled.axes import Order
from mtp2opt.solvers.trace import COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_RIGHT = "passed", "infeasible", "skipped"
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
    >>> report = cross_check([[1, 3], [3, 1]], solvers=["dykstra", lambda y: y / y.sum()])
    >>> [(row["solver"], row["worst"]) for row in report.failures]
    [('lambda', 'primal')]
    """

    kind = "cross_check"

    answers: ByRun[Floats] = field(default_factory=ByRun)
    _points: ByRun[Any] = field(default_factory=ByRun)

    @classmethod
    def of(cls, header: Header, finished: Finished) -> Self:
        """Assemble a result, with the answers and traces apart from the rows."""
        report = super().of(header, finished)
        rows = [dict(row) for row in report.rows]
        answers = take_out(rows, "optimum", "reference", unpack) | take_out(
            rows, "answer", "solver", unpack
        )
        points = take_out(rows, "trace", "solver", list)
        return replace(report, rows=rows, answers=ByRun(answers), _points=ByRun(points))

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
        return plot_difference(answer, optimum, (row["solver"], row["reference"]), title)

    def plot_convergence(self, x: str = "seconds") -> Figure:
        """Draw each solver's residual against "seconds" or "iteration", given ``trace=True``.

        Examples
        --------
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
        f"{', '.join(dict.fromkeys(row['solver'] for row in alike))}: {note}"
        for (note,), alike in grouped(rows, "note").items()
        if note
    ]
    return "\n".join([text_table(header, lines), *notes])


def cross_check(
    problems: Any,
    *,
    solvers: Any = None,
    constraints: Constraints = None,
    estimator: str | None = None,
    floor: float | None = None,
    weights: Any = None,
    row_order: Order = None,
    column_order: Order = None,
    totals: bool | None = None,
    index: bool | None = None,
    tol: float | None = None,
    time_limit: float = 30,
    trace: bool = False,
    **running: Unpack[Running],
) -> CrossCheck:
    """Run solvers on the same problems, certify each answer, and measure how far apart they are.

    Each solver runs in another process. One that raises, crashes or hangs becomes a row.

    Parameters
    ----------
    problems
        A table, a `Case`, a list of cases such as `suite` returns, or a dictionary of tables.
    solvers : list or dict, optional
        Names of built-in solvers, functions from an array of counts to a pmf, functions from a
        `Form` and `Options` to a `Solution`, or `Command` objects. A dictionary names them.
        By default, every built-in solver but "cellwise".
    constraints, estimator, floor, weights, row_order, column_order, totals, index
        As in `Case`. Those given replace the problems' own.
    tol : float, optional
        The certificate's tolerance. By default, as in `fit_table`.
    time_limit : float
        The seconds after which a solver and its child processes are killed.
    trace : bool
        Whether to record how each solver converges. A function with a parameter ``callback``
        passes its iterates to that. Judging them counts against the time limit.
    **running
        `workers`, `scheduler`, `save` and `progress`, as in `run_study`.

    Returns
    -------
    CrossCheck
        The verdict `ok`, and a row for each problem and solver.

    Examples
    --------
    >>> def frequencies(counts):
    ...     return counts / counts.sum()
    >>> report = cross_check([[1, 3], [3, 1]], solvers=["dykstra", frequencies])
    >>> report.ok
    False
    >>> report.to_frame()[["solver", "verdict", "distance"]].round(6)
            solver verdict  distance
    0      dykstra  passed       0.0
    1  frequencies  failed       0.5
    """
    check_positive("tol", tol)
    check_positive("time_limit", time_limit or 0)
    statement = {"constraints": constraints, "estimator": estimator, "floor": floor}
    layout = {"row_order": row_order, "column_order": column_order, "totals": totals}
    cases = as_cases(problems, weights=weights, index=index, **statement, **layout)
    entrants = as_entrants(solvers)
    settings = {"solvers": entrants, "tol": tol, "time_limit": time_limit}
    settings |= {"trace": True} if trace else {}
    with study_token() as study:
        check = partial(_check, entrants, Terms(tol, time_limit, study, trace=trace))
        return run(CrossCheck, check, {"problem": cases}, settings, **running)


def _check(entrants: dict[str, Entrant], terms: Terms, _rng: object, problem: Case) -> list[Row]:
    second_opinion = cache(partial(reference, problem, None, terms))
    trials = {}
    for name, solver in entrants.items():
        trial = judged(attempt(solver, problem, terms), problem, terms.tol)
        # Only our own solvers prove it when they find no solution.
        unproved = trial.verdict == "infeasible" and not isinstance(solver, str)
        if unproved and second_opinion().verdict != "infeasible":
            trial = Trial("failed", f"it found no solution, which is not confirmed: {trial.note}")
        trials[name] = trial
    best = ranked = _best(trials)
    if best is None and any(trial.answer for trial in trials.values()):
        best = _best({"auto" if "auto" not in trials else "auto, again": second_opinion()})
    rows = [{"solver": name} | _row(trial, problem, best) for name, trial in trials.items()]
    if best and not ranked:
        next(row for row in rows if row["reference"])["optimum"] = pack(best[1].values.table)
    return rows


def _best(trials: dict[str, Trial]) -> tuple[str, Any] | None:
    """Find the name and the answer with the best certificate that passed."""
    passed: dict[str, Any] = {n: t.answer for n, t in trials.items() if t.verdict == "passed"}
    return min(passed.items(), key=lambda item: item[1].certificate.error, default=None)


def _row(trial: Trial, case: Case, best: tuple[str, Any] | None) -> Row:
    row: Row = {"verdict": trial.verdict, "ok": trial.verdict in _RIGHT, "claimed": ""}
    row |= {"residual": nan, "worst": "", "gap": nan, "tol": nan, "distance": nan}
    row |= {"reference": "", "seconds": nan, "note": trial.note}
    if answer := trial.answer:
        row |= {"claimed": answer.claimed, "seconds": answer.seconds}
        row |= {"answer": pack(answer.values.table), "trace": answer.trace}
        if (proof := answer.certificate) is not None:
            row |= {"residual": proof.error, "worst": proof.worst, "tol": proof.tol}
            row |= {"gap": proof.gap, "note": trial.note or proof.reason}
        if best:
            row |= {"reference": best[0], "distance": distance(case, answer, best[1])}
    return row
