"""One run's time for each tiling: lining launches up, averaging them, and sifting out what may not win."""
