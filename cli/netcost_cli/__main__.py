from netcost_cli.main import main

main()
