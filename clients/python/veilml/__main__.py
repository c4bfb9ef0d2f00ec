from veilml.cli.main import main

main()
