"""The one CSV reader (`read`, with `cells` for numbers and time stamps) and writer (`write`)."""
