"""The constants of a known problem, and whether the method's assumptions hold for it."""
