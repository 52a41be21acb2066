"""What to optimise. Each check looks at one run's tables, and says how much time a change could save at most."""
