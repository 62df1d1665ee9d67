"""`prepare`: the stages that run once, in order."""
