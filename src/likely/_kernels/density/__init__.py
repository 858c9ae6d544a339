"""The detector's kernels: moments, densities, guards and trees."""
