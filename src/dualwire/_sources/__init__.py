"""Experience that comes without equations: from an environment, or from a log."""
