"""Which column plays which role, from its name and its cells."""
