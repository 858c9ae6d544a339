"""What groups, seasons and categories explain. The density sees what is left."""
