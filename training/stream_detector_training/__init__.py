"""Fitting, calibrating and evaluating models. Serving never imports this package."""
