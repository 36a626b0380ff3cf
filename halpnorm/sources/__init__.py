"""Where transitions come from: simulated chains and logs."""
