"""Fit the predictor's costs to measurements, and say how well the fit predicts points that it has not seen."""
