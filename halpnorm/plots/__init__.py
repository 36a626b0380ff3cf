"""Figures, one file to a command."""
