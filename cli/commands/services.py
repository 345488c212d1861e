"""The commands that run one part of the live bench each."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ... import decoder as decoders
from ...core import InputError, option
from ...core.confine import check_confinable, confine_discovery
from ...core.eeg.names import parse_events
from ...core.live.address import DEFAULT_BROKER, DEFAULT_DASHBOARD, DEFAULT_RUN
from ...core.live.service import start_logging, stop_signal
from ...streamer import ReadOptions
from .. import options
from ..output import err, out

if TYPE_CHECKING:
    from ...core.live.messages import Decisions, Status

MARKER_WAIT_MS = 50.0

Feed = Annotated[
    str | None, Option("--source", metavar="NAME", help="Another program's LSL stream of EEG.")
]
Markers = Annotated[str | None, Option(metavar="NAME", help="Its stream of markers.")]
MarkerWait = Annotated[float, Option(metavar="MS", help="How long samples wait for their markers.")]
Unit = Annotated[str | None, Option("--unit", metavar="UNIT", help="Its unit, if it does not say.")]
Names = Annotated[str | None, Option(metavar="A,B", help="A name for each EEG channel.")]
Channels = Annotated[str | None, Option(metavar="A,B", help="Read only these channels.")]


def stream(
    sources: options.Recordings,
    speed: options.Speed = 1.0,
    loop: bool = Option(False, "--loop", help="Start again at the end."),
    start: int = Option(0, metavar="SAMPLE", help="Where to begin in the first recording."),
    hold: bool = Option(False, "--hold", help="Stay paused until the jammer has confirmed a swap."),
    wait_for: Literal["decoder", "jammer", "any"] = Option(
        "decoder", help="The last service that must get every sample, or any LSL reader."
    ),
    dashboard: options.Dashboard = DEFAULT_DASHBOARD,
    broker: options.Broker = DEFAULT_BROKER,
    run: options.Run = DEFAULT_RUN,
    network: options.UseNetwork = False,
    peers: options.Peers = None,
) -> None:
    """Replay recordings as an LSL stream."""
    from ...streamer.service import CONSUMERS, Playlist, ReplayService, check_speed

    bench = options.lsl_bench(broker, run, network, peers)
    check_confinable(network=network)
    check_speed(speed)
    playlist = Playlist(options.read_recordings(sources), start)
    start_logging("streamer", run)
    ReplayService(
        bench,
        playlist,
        stop_signal(),
        speed=speed,
        loop=loop,
        hold=hold,
        readers=CONSUMERS[wait_for],
        dashboard=dashboard,
    ).run()


def _check_source(source: str | None, **described: object) -> None:
    given = [name for name, value in described.items() if value]
    if given and source is None:
        raise InputError(
            f"{option(given[0])} describes another program's stream. Name it with --source."
        )


def jam(
    source: Feed = None,
    markers: Markers = None,
    events: str | None = Option(
        None,
        help="Markers that are cues. Put one that has a comma or an equals sign in double quotes. "
        "[default: the template's]",
    ),
    cues_of: Path | None = Option(None, metavar="DECODER", help="Take the cues from this file."),
    marker_wait: MarkerWait = MARKER_WAIT_MS,
    unit: Unit = None,
    names: Names = None,
    channels: Channels = None,
    patient: bool = Option(
        False, "--patient", help="Wait while the stream is no EEG, or does not fit --cues-of."
    ),
    template_path: options.TemplateFile = None,
    spell: options.Spell = None,
    dashboard: options.Dashboard = DEFAULT_DASHBOARD,
    broker: options.Broker = DEFAULT_BROKER,
    run: options.Run = DEFAULT_RUN,
    network: options.UseNetwork = False,
    peers: options.Peers = None,
) -> None:
    """Publish the replayed stream, or another program's, again with a template added."""
    from ...audit.launcher import run_with_helpers
    from ...jammer.service import RelayService
    from ...streamer.service import Bridge, BridgeOptions

    described = {"unit": unit, "names": names, "channels": channels}
    _check_source(
        source, markers=markers, events=events, cues_of=cues_of, patient=patient, **described
    )
    bench = options.lsl_bench(broker, run, network, peers)
    check_confinable(network=network)
    stop = stop_signal()
    template = options.read_template(template_path, spell)
    relay = RelayService(bench, dashboard, stop, template)
    start_logging("jammer", run)
    if source is None:
        relay.run()
        return
    spec = decoders.DecoderSpec.load(cues_of) if cues_of else None
    known = [label for each in (spec, template) if each for label in each.cue_labels]
    labels = tuple(parse_events(events or "", known))
    if spec:
        labels += spec.cue_labels
    elif template and not labels:
        labels = template.speller.labels() if template.speller else template.cue_labels
    theirs = BridgeOptions(
        source,
        markers,
        tuple(dict.fromkeys(labels)),
        marker_wait / 1e3,
        ReadOptions.of(**described),
        patient,
        spec.rows_in if spec and patient else None,
    )
    bridge = Bridge(bench, theirs, stop)
    confine_discovery()
    run_with_helpers(bench, [bridge.run, relay.run], stop)


def decode(
    decoder: Path | None = Argument(
        None, metavar="[DECODER]", help="A file made by `train` or `import`; else the dashboard's."
    ),
    source: Feed = None,
    markers: Markers = None,
    marker_wait: MarkerWait = MARKER_WAIT_MS,
    unit: Unit = None,
    names: Names = None,
    channels: Channels = None,
    template_path: options.TemplateFile = None,
    spell: options.Spell = None,
    trust_code: options.TrustCode = False,
    device: options.Device = "auto",
    dashboard: options.Dashboard = DEFAULT_DASHBOARD,
    broker: options.Broker = DEFAULT_BROKER,
    run: options.Run = DEFAULT_RUN,
    network: options.UseNetwork = False,
    peers: options.Peers = None,
) -> None:
    """Decode the clean and the jammed stream side by side.

    With --source it starts a jammer on that stream too, unless one runs, and prints each decision.
    """
    bench = options.lsl_bench(broker, run, network, peers)
    described = {"markers": markers, "unit": unit, "names": names, "channels": channels}
    _check_source(source, template=template_path, spell=spell, **described)
    if decoder is None and (source or trust_code):
        raise InputError(f"{'--source' if source else '--trust-code'} needs a DECODER file.")
    if source:
        check_confinable(network=network)
    options.read_template(template_path, spell)  # A bad file is refused before anything starts.
    if decoder:
        decoders.DecoderSpec.load(decoder)
    from ...audit.launcher import run_with_helpers
    from ...core.live.messages import Decisions, Status
    from ...core.live.mqtt import MqttClient
    from ...decoder.service import DecoderService

    start_logging("decoder", run)
    stop = stop_signal()
    service = DecoderService(
        bench, dashboard, stop, file=decoder, device=device, trust_code=trust_code
    )
    if source is None or decoder is None:
        service.run()
        return
    decoders.Decoder.load(decoder, "cpu", trust_code=trust_code)
    jamming = described | {"template": template_path, "spell": spell, "marker-wait": marker_wait}
    jamming |= {"cues-of": decoder}
    jamming |= {"source": source, "dashboard": dashboard, "broker": broker, "run": run}

    def decode_and_print() -> None:
        printer = _Printer()
        with MqttClient(bench, None, {Decisions: printer.on_decisions, Status: printer.on_status}):
            service.run()

    run_with_helpers(bench, [decode_and_print], stop, jammer=jamming)


class _Printer:
    """Decisions as lines of JSON on standard output, and the feed's state on standard error."""

    def __init__(self) -> None:
        self._state = ""
        self._index = -1

    def on_decisions(self, message: "Decisions") -> None:
        new = [each for each in message.decisions if each.index > self._index]  # It may come twice.
        for decision in new:
            self._index = decision.index
            out.print(decision.model_dump_json())

    def on_status(self, status: "Status") -> None:
        if status.service == "streamer" and status.describe() != self._state:
            self._state = status.describe()
            err.print(f"streamer: {self._state}")


def broker(port: options.Port = 1883, network: options.UseNetwork = False) -> None:
    """Run an MQTT broker for the services, if there is no Mosquitto."""
    from ...core.live.broker import run_broker

    start_logging("broker")
    run_broker(port, stop_signal(), options.choose_network(network, serves=True))
