"""The ``neurojam`` command. This file imports nothing, so that Ctrl-C is heard from the start."""

__all__ = ["main"]


def main() -> None:
    try:
        from . import stopping

        stopping.listen()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    from .ending import run_command

    run_command()
