"""The default model's lists: links propose candidates, and a small network orders them."""
