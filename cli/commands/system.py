"""``neurojam list``, ``doctor`` and ``token``: what this installation has, and whether it works."""

from importlib import metadata
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from ... import audit
from ...core import find_name
from ...core.live.address import DEFAULT_BROKER, DEFAULT_RUN
from ...core.network import read_token
from .. import options
from ..output import out, print_json, strong

_IN_HELP = {"train": ("paradigms", "defences"), "craft": ("attacks",)}


def _print_version(wanted: bool) -> None:
    if wanted:
        out.print(f"neurojam {metadata.version('neurojam')}")
        raise Exit


Version = Annotated[
    bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
]


class ListsChoices(options.ReadsTraining):
    """A command whose own help ends with what is registered. No other help loads a plugin."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        for kind in _IN_HELP[str(self.name)]:
            rows = []
            for each in audit.list_registered(kind):
                settings = f" Settings: {', '.join(each.settings)}." if each.settings else ""
                text = f"{each.title}." if kind == "paradigms" else each.summary
                if not each.error and getattr(each, "makes_template", True):
                    rows.append((each.name, text + settings))
            with formatter.section(kind.capitalize()):
                formatter.write_dl(rows)


def list_all(
    kind: str | None = Argument(None, help=f"One of {', '.join(audit.REGISTRIES)}."),
    as_json: options.Json = False,
) -> None:
    """List the attacks, models, paradigms, defences and readers, with those of other packages."""
    kinds = [find_name("kind", kind, audit.REGISTRIES)] if kind else list(audit.REGISTRIES)
    found = {each: audit.list_registered(each) for each in kinds}
    if as_json:
        print_json(found)
        return
    for title, entries in found.items():
        out.print(strong(title.capitalize()))
        for each in entries:
            about = each.error or each.summary
            out.print(f"  {each.name}: {each.title or 'BROKEN'} [{each.package}]  {about}")
            for name, schema in each.settings.items():
                default = "" if schema.get("default") is None else f"={schema['default']}"
                out.print(f"      {name}{default}  {schema.get('description', '')}")


def doctor(
    service: Literal["streamer", "jammer", "decoder", "dashboard"] | None = Option(
        None, help="Check only that this service of a running bench is at work."
    ),
    device: options.Device = "auto",
    port: options.Port = options.DEFAULT_PORT,
    home: options.Home = options.DEFAULT_HOME,
    broker: options.Broker = DEFAULT_BROKER,
    run: options.Run = DEFAULT_RUN,
    network: options.UseNetwork = False,
    peers: options.Peers = None,
    as_json: options.Json = False,
) -> None:
    """Check versions, the device, LSL, the broker, ports and the disk. Exits 1 if one fails."""
    bench = options.lsl_bench(broker, run, network, peers)
    checks = {}
    for name, (state, detail) in audit.diagnose(bench, device, port, home, service):
        checks[name] = {"state": state, "detail": detail}
        if not as_json:
            out.print(f"{state:<8} {name:<9} {detail}")
    passed = all(each["state"] != "failed" for each in checks.values())
    if as_json:
        print_json({"passed": passed, "checks": checks})
    raise Exit(0 if passed else 1)


def token(quiet: bool = Option(False, "--quiet", help="Only make it.")) -> None:
    """Print the secret that --network needs, and make it first if there is none."""
    secret = read_token(create=True)
    if not quiet:
        out.print(secret)
