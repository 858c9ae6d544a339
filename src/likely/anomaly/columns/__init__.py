"""The role of each column, and from a table to arrays of observations."""
