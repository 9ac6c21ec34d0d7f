"""An agent on its plant during training, and the checks on it."""
