"""Methods for any linear constraints."""
