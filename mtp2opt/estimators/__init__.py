"""What users call: each estimator states a problem, has it solved, and wraps the answer."""
