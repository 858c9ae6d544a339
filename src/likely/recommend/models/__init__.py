"""What is learned from numbered interactions."""
