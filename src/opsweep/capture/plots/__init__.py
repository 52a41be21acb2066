"""A capture study's figures."""

NO_DATA = "The captures hold no data for this figure"
