"""Decide whether a new model catches more within an alert budget, or was a lucky seed."""
