"""From tables as read to what inputs are built from: entities, samples, fitted fields and merged timelines."""
