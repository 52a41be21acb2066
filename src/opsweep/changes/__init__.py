"""What comparisons and histories share: checked samples, parts and their totals, conditions, and wording."""
