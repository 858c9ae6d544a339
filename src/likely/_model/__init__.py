"""What both kinds of model share: parameters, and the model file."""
