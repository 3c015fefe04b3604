"""Tables of measured trajectories, from CSV files."""
