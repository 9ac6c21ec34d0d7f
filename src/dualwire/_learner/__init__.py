"""The default learner on a plant."""
