"""What the user declares, and the checks on it."""
