"""Cross-check solvers, compare their runtimes, and test confidence bounds against the oracle.

`cross_check`, `compare_runtimes` and `check_bounds` all run on `run_study`, which works in
parallel, saves rows as they finish, and resumes. `suite` supplies problems; `load` opens results.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
