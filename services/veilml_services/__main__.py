from veilml_services.main import main

main(prog_name="veilml-service")
