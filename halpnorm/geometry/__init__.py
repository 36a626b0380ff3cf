"""What a norm is, where plugins are found, and how norms compare."""
