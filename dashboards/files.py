"""The JSON files that Grafana imports."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.overview import overview

DASHBOARDS = (overview,)


def rendered() -> dict[Path, str]:
    """What each dashboard's file should hold."""
    encoder = JSONEncoder(sort_keys=True, indent=2)
    files = {}
    for define in DASHBOARDS:
        dashboard = define().build()
        # Links to a panel, and its "View" and "Edit", go by this number.
        for number, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = number
        files[Path(__file__).with_name(f"{dashboard.uid}.json")] = encoder.encode(dashboard) + "\n"
    return files
