"""The one definition of the plant's step, and what is found by running it."""
