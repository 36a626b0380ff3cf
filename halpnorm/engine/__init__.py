"""The compiled Halpern loop, with the oracles and schedules that plug into it."""
