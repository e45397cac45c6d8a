"""The reference solvers: ECOS, SCS and Clarabel, through CVXPY."""

from time import perf_counter
from typing import Any

import numpy as np

from mtp2opt.model.certificate import judge
from mtp2opt.model.conic import ConicModel, formulate, run
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.options import Options

# Each solver's names for its tolerances and its limits on iterations and time.
_SETTINGS = {
    "ecos": (("abstol", "reltol", "feastol"), "max_iters", None),
    "clarabel": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), "max_iter", "time_limit"),
    "scs": (("eps_abs", "eps_rel"), "max_iters", "time_limit_secs"),
}
# Their tolerances over the certificate's. The interior point methods stop on the gap, which is
# about the square of the error in p.
_TIGHTNESS = {"ecos": 1e-7, "clarabel": 1e-7, "scs": 1e-4}
# Clarabel stalls early on about one small table in 200, and seldom on the same one twice.
_VARIATIONS = (
    {"static_regularization_constant": 1e-11, "min_switch_step_length": 1e-3},
    {"max_step_fraction": 0.8},
)


def solve(name: str, problem: Problem, options: Options) -> Solution:
    """Solve any problem with the named conic solver."""
    solution = _solve(name, problem, options, {})
    if name == "clarabel" and options.stop == "certificate":
        for variation in _VARIATIONS:
            if solution.status != "optimal inaccurate" or judge(problem, solution, options.tol / 2):
                break
            solution = _solve(name, problem, options, variation)
    return solution


def _solve(name: str, problem: Problem, options: Options, variation: dict[str, Any]) -> Solution:
    start, program = perf_counter(), problem.program
    model = formulate(problem, program, caps_mass=problem.caps_mass)
    built = perf_counter()
    status = run(model.problem, name.upper(), **_settings(name, model, options) | variation)
    theta, multipliers = np.full(program.live.size, -np.inf), np.zeros(len(program.bound))
    if model.variable.value is None:
        return Solution(np.full(problem.shape, np.nan), multipliers, status=status)
    theta[program.used] = model.variable.value - model.shift
    for equal, rows in model.rows.items():
        # CVXPY adds an equality's multiplier to the loss, where ours is subtracted.
        multipliers[program.equality == equal] = rows.dual_value * (-1 if equal else 1)
    return Solution(
        theta.reshape(problem.shape),
        multipliers / model.scale,
        1.0 if model.mass is None else float(model.mass.dual_value),
        model.problem.solver_stats.num_iters,
        status,
        built - start + model.problem.compilation_time,
    )


def _settings(name: str, model: ConicModel, options: Options) -> dict[str, Any]:
    tolerances, iterations, seconds = _SETTINGS[name]
    settings: dict[str, Any] = {}
    if options.stop != "default":
        settings = dict.fromkeys(tolerances, max(options.tol * _TIGHTNESS[name], 1e-14))
        if name == "clarabel":
            # Shorter steps stall less often, and short of its tolerance may be within ours.
            settings |= {"max_step_fraction": 0.9, "accept_unknown": True}
        if name == "ecos":
            settings[iterations] = 300
    if options.max_iter is not None:
        settings[iterations] = options.max_iter
    if options.deadline < np.inf:
        if seconds:
            model.problem.get_problem_data(name.upper())  # cached, and not on the solver's clock
            settings[seconds] = max(options.seconds_left, 1e-6)
        else:
            settings[iterations] = min(settings.get(iterations, 100), _affordable(model, options))
    return settings


def _affordable(model: ConicModel, options: Options) -> int:
    """Count the iterations that fit before the deadline, for ECOS, which has no clock."""
    data, chain, _ = model.problem.get_problem_data("ECOS")
    timing = chain.solve_via_data(model.problem, data, solver_opts={"max_iters": 2})["info"][
        "timing"
    ]
    each = max(timing["tsolve"] / 3, 1e-9)
    return max(1, int((options.seconds_left - timing["tsetup"]) / each))
