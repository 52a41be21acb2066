"""What every study kind needs: config, run discovery, stored measurements, processes and problems."""
