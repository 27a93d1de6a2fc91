"""The command line: python -m frozen_lake train, and --help for the rest."""

from umlrl.runtime.cli.group import build_package_cli

from . import PLANT

main = build_package_cli(PLANT, "Train, verify and run policies for FrozenLake.")

if __name__ == "__main__":
    main()
