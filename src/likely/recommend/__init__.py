"""Learning what people like, and recommending more of it."""
