"""From a history to a model: sample, screen, cross-fit, set the threshold, update."""
