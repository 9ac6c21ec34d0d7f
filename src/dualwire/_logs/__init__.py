"""Logged runs. pandas, pyarrow and Minari are imported only when a source needs them."""
