"""The steps of a study, as plain functions over the store. The flows put them in order."""
