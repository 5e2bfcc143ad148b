"""From measurements to costs: pure functions of plain data."""
