"""Pictures. Each function takes plain arrays and returns a Matplotlib figure."""
