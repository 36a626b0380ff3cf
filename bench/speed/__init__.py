"""The groups of `python -m bench`. Each module yields its rows from `rows()`."""
