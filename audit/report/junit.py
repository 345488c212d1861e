"""JUnit XML, which CI systems show as tests: a failed gate fails, an invalid one is an error."""

from xml.etree import ElementTree

from ..results import Results


def junit_xml(results: Results) -> str:
    # Each is (suite, name, kind of problem or None, message).
    cases: list[tuple[str, str, str | None, str]] = [
        (
            "validity",
            f"{each.baseline.decoder} is above chance, {each.baseline.protocol}-subject",
            "error" if each.doubt else None,
            each.text,
        )
        for each in results.verdict.findings
    ]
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
    for name in dict.fromkeys(case[0] for case in cases):
        own = [case for case in cases if case[0] == name]
        suite = ElementTree.SubElement(root, "testsuite", counts(own), name=name)
        for _, title, problem, message in own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=title)
            text = "".join(letter if letter.isprintable() else " " for letter in message)
            if problem:
                ElementTree.SubElement(case, problem, message=text)
            else:
                ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
