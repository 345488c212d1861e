"""``neurojam craft``, which makes a template, and ``evaluate`` and ``detect``, which try one."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Literal

from rich.console import RenderableType
from typer import Context, Exit, Option

from ... import audit, decoder, jammer
from ...audit import defences
from ...core import Inject, InputError, Template, Timing
from ...core.eeg.quality import by_cause
from ...core.errors import spelled
from ...core.measures import Estimate
from ...core.network import NETWORK
from ...core.storage import file_hash, read_file
from ...jammer import Goal, TemplateOptions
from ...jammer.attacks import template_attack
from .. import options
from ..destination import claim
from ..options import setting
from ..output import describe_template, if_simulated, progress_bar, report, strong, table
from ..status import INVALID

# These make the figures wrong. The other flaws leave true figures that prove nothing.
_FATAL = {"training_data", "crafting_data", "samples_lost", "differs_from_offline"}
_COLUMNS = {
    "rca": "Accuracy",
    "bca": "Balanced",
    "fooling_rate": "Fooling rate",
    "target_rate": "Target rate",
}
_SPELLER_COLUMNS = {
    "accuracy": "Right",
    "attacker_score": "Attacker's",
    "itr": "Bits a minute",
    "auc": "AUC of flashes",
}
_REPETITIONS = (1, 2, 3, 5, 10, 15, 20)  # that are printed; --json has all


def craft(
    ctx: Context,
    decoder_path: options.DecoderFile,
    path: options.Out,
    sources: options.OptionalRecordings = None,
    method: str | None = Option(None, help="One of the attacks below. [default: auto]"),
    target: str | None = setting(Goal, "target"),
    xi: float | None = setting(Goal, "xi"),
    budget_uv: float | None = setting(Goal, "budget_uv"),
    timing: Timing | None = setting(TemplateOptions, "timing"),
    inject: Inject = setting(TemplateOptions, "inject"),
    electrodes: str | None = setting(TemplateOptions, "electrodes", metavar="A,B|N"),
    n_channels: int | None = setting(TemplateOptions, "n_channels", "--mini-channels"),
    n_samples: int | None = setting(TemplateOptions, "n_samples", "--samples"),
    penalty: Literal["l1", "l2"] | None = Option(
        None, case_sensitive=False, help="Make a tlm template sparse (l1) or small (l2)."
    ),
    weight: float | None = Option(None, help="Of --penalty. [default: 10 for l1, 100 for l2]"),
    typed_settings: options.Set = None,
    cue_interval: float | None = setting(TemplateOptions, "cue_interval"),
    trust_code: options.TrustCode = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Craft a universal template against a decoder, on recordings that you will not test on.

    A file made by `substitute` needs no recording.
    """
    destination = claim(path, "template", overwrite, inputs=[decoder_path, *(sources or [])])
    settings = options.parse_settings(typed_settings, penalty=penalty, weight=weight)
    with spelled(_as_setting):
        attack = template_attack(method, settings)
    attack.check_target(target)
    goal = Goal(target=target, xi=xi, budget_uv=budget_uv)
    shape = options.settings_of(ctx, TemplateOptions, electrodes=_electrodes(electrodes))
    spec = decoder.DecoderSpec.load(decoder_path)
    goal.apply(shape.empty_template(spec, seed), spec)  # What does not fit is refused at once.
    recordings = options.read_recordings(sources or [])
    victim = decoder.Decoder.load(decoder_path, device, trust_code=trust_code)
    with progress_bar("Crafting") as progress:
        result = audit.craft_and_score(
            victim,
            recordings,
            goal,
            shape,
            method=attack,
            score=not attack.is_control,
            seed=seed,
            progress=progress,
        )
    sha256 = file_hash(read_file(decoder_path, "decoder"))
    destination.write(result.template.made_for(sha256).to_bytes())
    report(result, as_json, _crafted(result, ranked=isinstance(shape.electrodes, int)), path)


def _as_setting(name: str, value: object) -> str:
    """Most settings have no flag of their own."""
    return options.as_flag(name, value) if name in ("method", "penalty", "weight") else name


def _electrodes(typed: str | None) -> list[str] | int | None:
    if typed is None:
        return None
    if typed.strip().isdecimal():
        return int(typed)
    return [name.strip() for name in typed.split(",") if name.strip()]


def _crafted(result: "audit.CraftingResult", *, ranked: bool) -> Iterator[str]:
    template, origin = result.template, result.template.origin
    yield f"Crafted{if_simulated(origin['simulated'])}: {describe_template(template)}."
    if origin.get("chosen") and origin.get("tried"):
        if len(origin["tried"]) == 1:
            yield f"The first attack, {origin['chosen']}, succeeded, so no other was tried."
        else:
            yield f"The best of the {len(origin['tried'])} attacks tried was {origin['chosen']}."
    if result.electrodes:
        order = ", the most harmful first" if ranked else ""
        yield f"Electrodes{order}: {', '.join(result.electrodes)}"
    if origin.get("synthetic"):
        yield "It was crafted on noise. `evaluate` measures it on the victim and real data."
    elif (rate := result.crafting_rate) is not None:
        if result.attacker_score is not None:
            effect = f"The attacker's character is written {result.attacker_score:.2f} of the time"
        elif template.target is None:
            accuracy = f"{result.crafting_bca:.2f} ({result.clean_bca:.2f} without it)"
            effect = f"Fooling rate {rate:.2f} and balanced accuracy {accuracy}"
        else:
            effect = f"Target rate {rate:.2f} ({result.clean_target_rate:.2f} without it)"
        yield f"{effect} on the trials that it was crafted on. `evaluate` measures it on new ones."


def evaluate(
    decoder_path: options.DecoderFile,
    sources: options.Recordings,
    template_path: options.TemplateFile = None,
    spell: options.Spell = None,
    phase: int = Option(0, help="Advance a free template by this many samples."),
    live: bool = Option(False, "--live", help="Replay through the real services, at --speed."),
    speed: options.Speed = 10.0,
    network: bool = Option(
        False, "--network", envvar=NETWORK, help="With --live: go on if LSL's ports stay open."
    ),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Measure a decoder on held-out recordings: clean, under a template, and under noise.

    Exits with 3 on training or crafting data, and when a live run loses samples or differs from
    offline.
    """
    template = options.read_template(template_path, spell)
    if phase:
        if template is None:
            raise InputError("--phase shifts a template. Name one with --template.")
        template = template.shifted(phase)
    recordings = options.read_recordings(sources)
    victim = options.read_decoder(decoder_path, device, trust_code)
    if live:
        with progress_bar("Replaying") as progress:
            evaluation = audit.evaluate_live(
                victim,
                recordings,
                template,
                speed=speed,
                seed=seed,
                network=network,
                progress=progress,
            )
    else:
        evaluation = audit.evaluate(victim, recordings, template, seed=seed)
    report(evaluation, as_json, _evaluated(evaluation))
    if _FATAL.intersection(evaluation.invalid_because):
        raise Exit(INVALID)


def _cell(estimate: Estimate | None, digits: int = 2) -> str:
    if estimate is None:
        return "-"
    return "{:.{n}f} ({:.{n}f}-{:.{n}f})".format(*astuple(estimate), n=digits)


def _evaluated(evaluation: "audit.Evaluation") -> Iterator[RenderableType]:
    yield f"{len(evaluation.trials)} trials{' (simulated EEG)' if evaluation.simulated else ''}"
    if left_out := evaluation.left_out:
        yield strong(f"{sum(left_out.values())} more are left out: {by_cause(left_out)}.")
    if template := evaluation.template:
        ratio = "" if evaluation.spr_db is None else f", SPR {evaluation.spr_db:.1f} dB"
        yield f"Template: {describe_template(template)}{ratio}"
    found = evaluation.measures()
    columns = [name for name in _COLUMNS if any(name in each for each in found.values())]
    rows = [[state, *(_cell(found[state].get(name)) for name in columns)] for state in found]
    yield table(["", *(_COLUMNS[name] for name in columns)], rows)
    if evaluation.speller:
        yield from _spelled(evaluation.speller)
    yield "In brackets: 95% intervals."
    if live := evaluation.live:
        verdict = "the same as" if live.same_as_offline else "NOT the same as"
        yield (
            f"Live: {live.samples_sent} samples sent, {live.samples_lost} lost, median delay "
            f"{live.latency_ms:.1f} ms. The decisions are {verdict} offline."
        )
        if "noise" in found:
            yield "The noise row was measured offline."
    if not evaluation.valid:
        yield strong(f"Not valid: {'; '.join(evaluation.flaws)}.")


def _spelled(result: "audit.SpellerResult") -> Iterator[RenderableType]:
    yield strong(f"\n{result.n_characters} character(s)")
    lines = ("meant", "clean", "noise", "attacked", "wanted")
    yield from (f"{name:<9} {text}" for name in lines if (text := getattr(result, name)))
    if result.n_texts > 1:
        yield f"That is one of {result.n_texts} texts of the attacker's. Below is their mean."
    found = result.measures
    columns = [name for name in _SPELLER_COLUMNS if name in found["clean"]]
    rows = [
        [state, *(_cell(found[state][name], 1 if name == "itr" else 2) for name in columns)]
        for state in found
    ]
    yield table(["", *(_SPELLER_COLUMNS[name] for name in columns)], rows)

    curve = result.by_repetitions
    shown = [each for each in curve[:-1] if each.repetitions in _REPETITIONS] + curve[-1:]
    series = {f"Right, {state}": (state, "accuracy") for state in found}
    if result.wanted:
        series["Attacker's"] = ("attacked", "attacker_score")
    rows = [
        [title, *(f"{each.measures[state][name].value:.2f}" for each in shown)]
        for title, (state, name) in series.items()
    ]
    yield ""
    yield table(["Repetitions", *(str(each.repetitions) for each in shown)], rows)


def detect(
    decoder_path: options.DecoderFile,
    sources: options.Recordings,
    template_path: options.TemplateFile = None,
    spell: options.Spell = None,
    jitter: float = Option(0.0, help="Vary a free template's period by up to this share."),
    seed: options.Seed = 0,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Run a decoder's live detector over recordings, as they are or with a template added."""
    template = options.read_template(template_path, spell)
    if jitter:
        if template is None:
            raise InputError("--jitter varies a template. Name one with --template.")
        template = jammer.jittered(template, jitter, seed)
    recordings = options.read_recordings(sources)
    victim = options.read_decoder(decoder_path, "cpu", trust_code)
    result = defences.watch(victim, recordings, template)
    report(result, as_json, _detected(result, template))


def _detected(
    result: "defences.WatchResult", template: Template | None
) -> Iterator[RenderableType]:
    if template:
        yield f"Template: {describe_template(template)}"
    rows = [
        [
            Path(each.recording).name,
            f"{each.seconds:.0f} s",
            str(len(each.alarms_s)),
            f"{each.alarms_s[0]:.0f} s" if each.alarms_s else "-",
            f"{each.share:.0%}",
            f"{max(reading.repeating for reading in each.readings):.1f}",
            f"{max(reading.locked for reading in each.readings):.1f}",
        ]
        for each in result.recordings
    ]
    yield table(["", "Length", "Alarms", "First", "In alarm", "Repeating", "Locked"], rows)
    yield (
        f"The last columns are the highest scores{if_simulated(result.simulated)}. "
        f"An alarm needs {result.thresholds.repeating:.1f} for repeating "
        f"or {result.thresholds.locked:.1f} for locked."
    )
