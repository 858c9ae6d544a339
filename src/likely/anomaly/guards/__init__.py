"""What flags a row whatever its density: a far value, a repeated fault, a level never seen."""
