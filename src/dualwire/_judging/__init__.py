"""Contenders on common draws, and what follows from their costs."""
