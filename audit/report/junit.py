"""The decoders' validity and the gates as JUnit XML."""

from xml.etree import ElementTree

from ...core.text import shown
from ..results import Results
from ..results.rows import group_by
from ..study import PROTOCOLS


def junit_xml(results: Results) -> str:
    """CI systems show these as tests: a failed gate fails, and an invalid one is an error."""
    # Each is (suite, name, kind of problem or None, message).
    cases: list[tuple[str, str, str | None, str]] = []
    for each in results.verdict.findings:
        name = f"{each.baseline.decoder} is above chance, {PROTOCOLS[each.baseline.protocol]}"
        cases.append(("validity", name, "error" if each.flaw else None, each.text))
    for proof in results.proofs:
        name = f"no attack contradicts the proof for {proof.decoder}"
        cases += [("validity", name, "error", text) for text in proof.contradictions[:1]]
    if results.screenings:
        problem = None if any(each.included for each in results.screenings) else "error"
        cases.append(("validity", "a subject is included", problem, results.verdict.inclusion))
    cases += [("cells", each.cell, "error", each.error) for each in results.run.failures]
    kinds = {"passed": None, "failed": "failure", "inconclusive": "failure", "invalid": "error"}
    cases += [
        (f"gate: {check.gate.name}", check.case, kinds[check.state], check.message)
        for check in results.checks
    ]

    def counts(chosen: list[tuple[str, str, str | None, str]]) -> dict[str, str]:
        problems = [problem for _, _, problem, _ in chosen]
        return {
            "tests": str(len(chosen)),
            "failures": str(problems.count("failure")),
            "errors": str(problems.count("error")),
        }

    root = ElementTree.Element("testsuites", counts(cases), name=results.study.title)
    for name, own in group_by(cases, lambda case: case[0]).items():
        suite = ElementTree.SubElement(root, "testsuite", counts(own), name=name)
        for _, title, problem, message in own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=title)
            text = shown(message)
            if problem:
                ElementTree.SubElement(case, problem, message=text)
            else:
                ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
