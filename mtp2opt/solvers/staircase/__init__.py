"""Methods for the MLE under total positivity alone."""
