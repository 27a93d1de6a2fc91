"""The `umlrl` command, and `python -m umlrl`."""

import gc


def start() -> None:
    """Run the command line."""
    # Most objects come from imports and live until exit, so frequent collections only cost time.
    gc.set_threshold(100_000)
    try:
        from umlrl.cli import main
    except KeyboardInterrupt:  # Once they are imported, the commands handle Ctrl-C.
        raise SystemExit(130) from None
    main(prog_name="umlrl")


if __name__ == "__main__":
    start()
