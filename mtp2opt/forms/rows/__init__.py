"""Linear constraints as sparse rows, which every form can state."""
