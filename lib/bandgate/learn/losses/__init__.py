"""Stateless objectives, and thin torch modules over them."""
