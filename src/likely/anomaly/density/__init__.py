"""p(x) of the residuals."""
