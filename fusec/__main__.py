from fusec.cli import main

main(prog_name="fusec")
