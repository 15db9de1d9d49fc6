"""Learning from positive and unlabeled rows, for a population that has moved."""
