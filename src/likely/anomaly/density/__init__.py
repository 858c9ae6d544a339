"""p(x) of the residuals, and the guards around it."""
