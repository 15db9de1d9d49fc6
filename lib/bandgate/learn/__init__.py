"""Learners, and the arms that name them."""
