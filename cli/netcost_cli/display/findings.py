"""Findings with their evidence, and how the checks of the installation went."""

from datetime import datetime

from rich.console import Console
from rich.text import Text

from netcost.model.findings import Finding, FindingsDocument, WorkloadsCheck
from netcost.model.units import format_duration
from netcost_cli.display.terminal import columns, counted, plain

_MOST_SHOWN = 20
_STYLES = {"passed": "", "failed": "bold red", "skipped": "yellow"}


def print_findings(console: Console, document: FindingsDocument) -> None:
    findings = document.findings
    if document.warming_up:
        console.print("The exporter has just started and has not judged the network yet.")
    elif not document.links:
        console.print("No link has been measured, so the network is not judged.")
    elif not findings:
        console.print(f"No fault found on {counted(document.links, 'measured link')}.")
    if findings:
        console.print(f"{counted(len(findings), 'fault')} found, worst first.")
    for number, finding in enumerate(findings[:_MOST_SHOWN], 1):
        console.print()
        console.print(_described(number, finding, document.generated_at))
    if len(findings) > _MOST_SHOWN:
        console.print(f"\n{len(findings) - _MOST_SHOWN:,} more are in `netcost doctor -o json`.")
    rows = (
        (check.name, plain(check.state, _STYLES[check.state]), check.detail)
        for check in document.checks
    )
    console.print()
    console.print(columns(["CHECK", "RESULT", "DETAIL"], rows))
    for check in document.checks:
        if isinstance(check, WorkloadsCheck) and check.workloads:
            console.print("\nThese name netcost's scheduler, and get no new pod placed without it:")
            console.print(Text("\n").join(plain(f"  {title}") for title in check.workloads))


def _described(number: int, finding: Finding, now: datetime) -> Text:
    details: list[tuple[str, str]] = [("kind", finding.kind)]
    if finding.since:
        lasted = format_duration(max(round((now - finding.since).total_seconds()), 1))
        details.append(("since", f"{finding.since:%Y-%m-%d %H:%M:%S %Z} ({lasted})"))
    details += [("" if at else "evidence", line) for at, line in enumerate(finding.evidence)]
    details.append(("to do", finding.remedy))
    lines = [Text.assemble((f"   {label:10}", "dim"), plain(text)) for label, text in details]
    return Text("\n").join([plain(f"{number}. {finding.summary}", "bold"), *lines])
