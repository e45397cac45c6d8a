"""The rules for labels, totals, missing levels and order, which files and DataFrames share."""
