from tests.cli.conftest import netcost, plain_environment, write

__all__ = ["netcost", "plain_environment", "write"]
