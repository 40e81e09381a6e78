from maelstrom.cli import main

main(prog_name="maelstrom")
