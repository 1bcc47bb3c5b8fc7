"""`python -m cmfsep` is the `cmfsep` command."""

from cmfsep.cli import main

if __name__ == "__main__":
    main(prog_name="cmfsep")
