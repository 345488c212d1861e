"""What was done, for a reader who is new to the subject."""

from ....core.errors import listing
from ...results import Results
from ..blocks import Section, Terms

_TASKS = {
    "mi": "imagined movements",
    "p300": "responses to flashes (P300)",
    "ern": "responses to errors (ERN)",
}
_MODELS = {
    "eegnet": "EEGNet is a compact neural network",
    "shallow": "ShallowCNN is a network that reads the power of rhythms",
    "deep": "DeepCNN is a network of four convolutional blocks",
    "classical": "the classical decoder is spatial filters with logistic regression",
}
_METHODS = {
    "tlm": "TLM optimises one template on many trials at once",
    "deepfool": "DeepFool-UAP builds a template from small corrections, trial by trial",
    "noise": "noise is a random template",
    "fgsm": "FGSM tailors a perturbation to each trial in one step, which no live attacker could",
    "pgd": "PGD tailors a perturbation to each trial in many steps, which no live attacker could",
}


def guide(results: Results) -> Section:
    study, count = results.study, len(results.study.subjects)
    people = f"{count} subjects" if count > 1 else "one subject"
    intro = (
        "A decoder reads short stretches of EEG, called trials, and gives each a class "
        f"({listing(study.classes)}). Here the trials are {_TASKS[study.paradigm]} of {people}. "
        "The attacker prepares one faint pattern in advance and adds it to the signal, the same "
        "for every trial. All figures come from trials that played no part in training the "
        "decoder or in preparing the pattern."
    )
    protocols = {
        "within": (
            "Within-subject",
            f"Each subject's trials are cut into {study.folds} blocks in time. Each block is "
            "tested in turn, with a decoder and a template that were made without it.",
        ),
        "cross": (
            "Cross-subject",
            "Each subject is tested in turn. Decoders and templates are made from the others, "
            "unless a decoder came as a file.",
        ),
    }
    interval = "It covers other trials of these subjects, and says nothing of other people."
    if study.intervals == "subjects":
        interval = "For a mean over subjects, it covers the differences between people."
    models = dict.fromkeys(_MODELS[each.model] for each in study.decoders if each.model)
    given = [each.name for each in study.decoders if each.file]
    if given:
        models[f"trained elsewhere, and tested as given: {listing(given)}"] = None
    methods = dict.fromkeys(_METHODS[each.recipes[0].method] for each in study.attacks)
    if any(row.condition.recipe.queries for row in results.rows):
        methods["a substitute is the attacker's copy of a decoder, learned from its answers"] = None
    terms = [
        (
            "Template",
            "The attacker's fixed pattern, also called a universal adversarial perturbation.",
        ),
        (
            "Stream, epoch",
            "The stream is the raw EEG on its way to the decoder. An epoch is one trial after the "
            "decoder has filtered it and cut it out.",
        ),
        (
            "Budget, xi",
            "The most that is added to a channel, as a share of that channel's usual swing. In "
            "microvolts (\N{MICRO SIGN}V), it is given for the channel that gets most.",
        ),
        (
            "Noise",
            "A random pattern with the same budget and timing. An attack matters only as far as "
            "it does more.",
        ),
        (
            "Attack success",
            "With a target class: the share of other classes' trials that are decided as the "
            "target. With none: the fooling rate, which is the share of decisions that change.",
        ),
        (
            "Accuracy",
            "The share of right decisions (RCA). Balanced accuracy (BCA) is its mean over the "
            "classes, so always giving the commonest answer scores no better than guessing.",
        ),
        (
            "Signal-to-perturbation ratio (SPR)",
            "How much stronger the EEG is than what was added. At 20 dB, it has 100 times the "
            "power. Higher is fainter.",
        ),
        ("95% interval", f"The small print under a number, or the band around a line. {interval}"),
        *(protocols[name] for name in study.protocols),
        ("Decoders", _sentence(list(models))),
        ("Attacks", _sentence(list(methods))),
    ]
    return Section("How to read this", intro, [Terms(terms)])


def _sentence(parts: list[str]) -> str:
    return " ".join(f"{part[0].upper()}{part[1:]}." for part in parts)
