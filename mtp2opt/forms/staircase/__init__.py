"""The MLE under total positivity alone, which needs no matrix."""
