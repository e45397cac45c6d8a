"""The declaration of a problem, and the records of an answer and its verdict."""
