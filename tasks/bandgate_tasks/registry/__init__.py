"""MLflow's model registry: each study's `candidate` and `champion`.

Nothing is imported here, since a move needs little of what a run does.
"""
