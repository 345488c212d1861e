"""What was done, for a reader who is new to the subject, and how to repeat it."""

from collections.abc import Iterable

from ....core import listing
from ....decoder import MODELS
from ....jammer import ATTACKS, Auto
from ...engine import environment
from ...results import Results
from ...results.wording import accuracy_name
from ...study import PROTOCOLS
from ..blocks import Block, Listing, Section, Terms

_SPELLER_TERMS = {
    "Attack success": (
        "For a template at chosen flashes: the attacker's score. For any other attack: the share "
        "of characters that change."
    ),
    "Accuracy": (
        "That of characters is the share that are what the person meant. Balanced accuracy is "
        "about single flashes, and says little of what is written."
    ),
    "Chosen flashes": (
        "The template starts only at the flashes that light the attacker's key. One that starts "
        "at every flash, or repeats, moves all keys' scores alike and understates the risk."
    ),
    "Attacker's score": "The share of characters that are what the attacker wanted.",
    "Repetition": "One flash of each group of keys, such as each row and each column.",
}


def guide(results: Results) -> Section:
    study, speller = results.study, results.study.paradigm.speller
    count = len(study.subjects)
    people = f"{count} subjects" if count > 1 else "one subject"
    when = "at the flashes of the key that they want" if speller else "the same for every trial"
    intro = (
        "A decoder reads short stretches of EEG, called trials, and gives each a class "
        f"({listing(study.classes)}). Here the trials are {study.paradigm.summary} of {people}. "
        f"The attacker prepares one faint pattern in advance and adds it to the signal, {when}. "
        "All figures come from trials that played no part in training the decoder or in preparing "
        f"the pattern. {results.verdict.caution}"
    ).strip()
    units = "characters" if speller else "trials"
    protocols = {
        "within": f"Each subject's {units} are cut into {study.folds} blocks in time. Each block "
        "is tested in turn, with a decoder and a template that were made without it.",
        "cross": "Each subject is tested in turn. Decoders and templates are made from the others, "
        "unless a decoder came as a file.",
    } | {
        part: f"Each of a subject's {part}s is tested in turn, with a decoder and a template that "
        "were made from their others."
        for part in ("run", "session")
    }
    if study.folds == 1:
        protocols["within"] = (
            "Templates are crafted on the recordings that the decoder was made from, and tested on "
            "the others."
        )
    interval = f"It covers other {units} of these subjects, and says nothing of other people."
    over = {study.interval_over(len(names)) for names in results.cohorts.values()}
    if over == {"subjects"}:
        interval = "For a mean over subjects, it covers the differences between people."
    elif "subjects" in over:
        interval += " Only for the mean over all subjects does it cover the differences among them."
    kinds = (MODELS[each.model] for each in study.decoders if each.model and not each.is_code)
    models = dict.fromkeys(kind.summary.removesuffix(".") for kind in kinds)
    if own_code := [f"{each.name} ({each.model})" for each in study.decoders if each.is_code]:
        models[f"your own, fitted anew for each fold: {listing(own_code)}"] = None
    given = [each.name for each in study.decoders if each.file]
    if given:
        models[f"trained elsewhere, and tested as given: {listing(given)}"] = None
    used = {row.condition.config.method for row in results.rows}
    if results.breaking_points:
        used.add(Auto.name)
    methods = [ATTACKS[name].summary.removesuffix(".") for name in ATTACKS if name in used]
    if own := [each.name for each in study.attacks if each.templates]:
        methods.append(f"crafted elsewhere, and tested as given: {listing(own)}")
    if any(row.condition.config.queries for row in results.rows):
        methods.append("a substitute is the attacker's copy of a decoder, learned from its answers")
    terms = {
        "Template": (
            "The attacker's fixed pattern, also called a universal adversarial perturbation."
        ),
        "Stream, epoch": (
            "The stream is the raw EEG on its way to the decoder. An epoch is one trial after the "
            "decoder has filtered it and cut it out."
        ),
        "Budget, xi": (
            "The most that is added to a channel, as a share of that channel's usual swing. In "
            "microvolts (\N{MICRO SIGN}V), it is given for the channel that gets most."
        ),
        "Breaking point": (
            "The smallest budget at which the strongest template found takes away half of the "
            f"{accuracy_name(speller)} above guessing. A better attack can only "
            "lower it."
        ),
        "Noise": (
            "A random pattern with the same budget and timing. An attack matters only as far as "
            "it does more."
        ),
        "Attack success": (
            "With a target class: the share of other classes' trials that are decided as the "
            "target. With none: the fooling rate, which is the share of decisions that change."
        ),
        "Accuracy": (
            "The share of right decisions (RCA). Balanced accuracy (BCA) is its mean over the "
            "classes, so always giving the commonest answer scores no better than guessing."
        ),
        "Signal-to-perturbation ratio (SPR)": (
            "How much stronger the EEG is than what was added. At 20 dB, it has 100 times the "
            "power. Higher is fainter."
        ),
        "95% interval": f"The small print under a number, or the band around a line. {interval}",
        **{PROTOCOLS[name].capitalize(): protocols[name] for name in study.protocols},
        "Decoders": _sentence(models),
        "Attacks": _sentence(methods),
    }
    if count == 1:
        terms["Paired tests"] = "They are over subjects, and this audit has one. So there are none."
    if speller:
        terms |= _SPELLER_TERMS
    return Section("How to read this", intro, [Terms(terms.items())])


def _sentence(parts: Iterable[str]) -> str:
    return " ".join(f"{part[0].upper()}{part[1:]}." for part in parts)


def provenance(results: Results) -> Section:
    study = results.study
    versions = dict(environment())
    source = versions.pop("source")
    digests = [
        f"{each.digest}  {subject}: {each.name}"
        for subject, sources in results.data.sources.items()
        for each in sources
    ]
    facts = [
        ("Software", ", ".join(f"{name} {version}" for name, version in versions.items())),
        ("Digest of neurojam's code", source[:16]),
        ("Seeds", ", ".join(map(str, study.seeds))),
    ]
    blocks: list[Block] = [
        Terms(facts),
        Listing("The study file", study.text),
        Listing("SHA-256 of each recording's samples, channels and events", "\n".join(digests)),
    ]
    files = [
        f"{file.digest}  {name}: {file.name}"
        for own in results.data.files.values()
        for name, file in own.items()
    ]
    if files:
        blocks.append(Listing("SHA-256 of each decoder's file", "\n".join(dict.fromkeys(files))))
    if results.notes:
        blocks.append(Listing("Notes on the recordings and on training", "\n".join(results.notes)))
    intro = "The same study, recordings, seeds and software give the same results."
    return Section("How to repeat this", intro, blocks)
