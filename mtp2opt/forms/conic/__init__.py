"""Constraints that only CVXPY can read."""
