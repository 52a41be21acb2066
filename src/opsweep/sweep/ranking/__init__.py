"""All runs together: which may be pooled, which tilings win, and how sure that is."""
