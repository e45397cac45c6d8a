"""From a declared problem to the simplest form that states all of it."""

from math import inf

from mtp2opt.errors import InputError
from mtp2opt.forms.form import Form
from mtp2opt.forms.rows.declared import DeclaredRows
from mtp2opt.forms.staircase.form import StaircaseForm
from mtp2opt.model.losses import Likelihood, Squares
from mtp2opt.model.problem import Bounds, ConvexSet, Problem

# By exact class: a subclass may add to the objective, and no judge would see that.
_KNOWN = frozenset({Likelihood, Squares, Bounds, ConvexSet})


def lower(problem: Problem, deadline: float = inf) -> Form:
    """Choose a problem's form. Its presolve gives up at `deadline`, on `time.perf_counter`."""
    kinds = {type(problem.loss), *map(type, problem.terms)}
    if not kinds <= _KNOWN:
        unknown = ", ".join(sorted(kind.__name__ for kind in kinds - _KNOWN))
        raise InputError(f"no solver or judge knows {unknown}, and it cannot be left out")
    # The general forms are imported late, so that a plain fit loads neither CVXPY nor SciPy.
    if ConvexSet in kinds:
        from mtp2opt.forms.conic.affine import with_affine_rows
        from mtp2opt.forms.conic.form import ConicForm

        problem = with_affine_rows(problem)
        if any(isinstance(term, ConvexSet) for term in problem.terms):
            return ConicForm(DeclaredRows(problem), deadline)
    rows = DeclaredRows(problem)
    if StaircaseForm.relaxes(rows) and not (rows.others and len(rows.extras.bound)):
        return StaircaseForm(rows)
    from mtp2opt.forms.linear.form import LinearForm

    return LinearForm(rows, deadline)
