from tensor_conformance._front.cli import main

main(prog_name="conformance")
