"""Rows in the order of time, and the incidents among them."""
