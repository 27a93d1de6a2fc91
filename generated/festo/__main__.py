"""The command line: python -m festo train, and --help for the rest."""

from umlrl.runtime.cli.group import build_package_cli

from . import PLANT

main = build_package_cli(PLANT, "Train, verify and run policies for Festo.")

if __name__ == "__main__":
    main()
