"""The solvers, each a function from a problem and options to a solution, and their driver."""
