"""netcost."""
