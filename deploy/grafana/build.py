"""Writes both dashboards as JSON: python deploy/grafana/build.py [FOLDER]"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from plant import plant
from service import service

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for build in (plant, service):
        page = json.loads(JSONEncoder().encode(build().build()))
        for number, panel in enumerate(page["panels"], 1):
            panel["id"] = number
        for link in page["links"]:
            del link["placement"]  # the SDK always puts links in a menu
        (folder / f"{build.__name__}.json").write_text(json.dumps(page, indent=1, sort_keys=True) + "\n")
