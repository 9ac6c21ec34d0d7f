"""The bank of filters, and its beliefs as features."""
