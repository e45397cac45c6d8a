"""The forms that solvers read. Each has its own judge."""
