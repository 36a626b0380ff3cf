"""Known models, and their exact solutions."""
