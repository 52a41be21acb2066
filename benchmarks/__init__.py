"""Speed targets, as ratios to baselines that are timed side by side. `make bench` runs them."""
