"""Run solvers on the same problems, and judge every answer."""

from __future__ import annotations

from functools import cache, partial
from math import nan
from typing import Any, Unpack

from mtp2opt.arrays import check_positive
from mtp2opt.estimators.statement import Constraints
from mtp2opt.harness.cases import Case, as_cases
from mtp2opt.harness.process import study_token
from mtp2opt.harness.runner import Running, run
from mtp2opt.harness.store import Row
from mtp2opt.harness.study import Study, duration, grouped, number, text_table
from mtp2opt.harness.trial import Entrant, Trial, as_entrants, attempt, judged, reference

_RIGHT = "passed", "infeasible", "skipped"
_CLAIMS_OF_SUCCESS = "optimal", "returned"
_SHOWN = 12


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
    - ``note``: the reason where there is no certificate.

    Examples
    --------
    >>> report = cross_check([[1, 3], [3, 1]], solvers=["dykstra", lambda y: y / y.sum()])
    >>> [(row["solver"], row["worst"]) for row in report.failures]
    [('lambda', 'primal')]
    """

    kind = "cross_check"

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
    tol: float | None = None,
    time_limit: float = 30,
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
        `Problem` and `Options` to a `Solution`, or `Command` objects. A dictionary names them.
        By default, every built-in solver but "cellwise".
    constraints, estimator, floor, weights
        As in `Case`. Those given replace the problems' own.
    tol : float, optional
        The certificate's tolerance. By default, as in `fit_table`.
    time_limit : float
        The seconds after which a solver and its child processes are killed.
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
    cases, entrants = as_cases(problems, weights=weights, **statement), as_entrants(solvers)
    settings = {"solvers": entrants, "tol": tol, "time_limit": time_limit}
    with study_token() as study:
        check = partial(_check, entrants, tol, time_limit, study)
        return run(CrossCheck, check, {"problem": cases}, settings, **running)


def _check(
    entrants: dict[str, Entrant],
    tol: float | None,
    limit: float,
    study: str,
    _rng: object,
    problem: Case,
) -> list[Row]:
    second_opinion = cache(partial(reference, problem, None, limit, study))
    trials = {}
    for name, solver in entrants.items():
        trial = judged(attempt(solver, problem, tol, limit, study), problem, tol)
        # Only our own solvers prove it when they find no solution.
        unproved = trial.verdict == "infeasible" and not isinstance(solver, str)
        if unproved and second_opinion().verdict != "infeasible":
            trial = Trial("failed", f"it found no solution, which is not confirmed: {trial.note}")
        trials[name] = trial
    best = _best(trials)
    if best is None and any(trial.answer for trial in trials.values()):
        best = _best({"auto": second_opinion()})
    return [{"solver": name} | _row(trial, problem, best) for name, trial in trials.items()]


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
        if (proof := answer.certificate) is not None:
            row |= {"residual": proof.error, "worst": proof.worst, "tol": proof.tol}
            row["gap"] = proof.gap
        if best:
            row |= {"reference": best[0], "distance": case.distance(answer.table, best[1].table)}
    return row
