"""The command line: python -m flow_line train | evaluate | simulate | solve."""

from umlrl.runtime.commands import package_main

from . import PLANT

main = package_main(PLANT, "Train, evaluate, simulate or solve FlowLine.")

if __name__ == "__main__":
    main()
