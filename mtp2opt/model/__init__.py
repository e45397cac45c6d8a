"""The statement of a problem, and the judge of its answers. Nothing here knows a solver."""
