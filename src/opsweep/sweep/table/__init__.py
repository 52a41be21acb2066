"""A table of tilings: its header, what each column is for, and how values are spelt."""
