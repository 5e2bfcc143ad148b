"""A small network on one machine, for `netcost demo` and for the tests."""
