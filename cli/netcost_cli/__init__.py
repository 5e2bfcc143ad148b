"""The `netcost` command."""
