"""The method "wires" without a model: a critic is learned from transitions, and the wires climb it."""
