from tensor_conformance._cli import main

main(prog_name="conformance")
