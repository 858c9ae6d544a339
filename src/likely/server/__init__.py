"""The HTTP server. It calls the Python API, and holds no logic of the models."""
