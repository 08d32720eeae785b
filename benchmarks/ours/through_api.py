"""Run the project in the working directory through the Python API. Arguments: selectors, options (JSON)."""

import json
import sys

import ondatra

if __name__ == "__main__":
    selectors, options = map(json.loads, sys.argv[1:])
    for result in ondatra.Project(".").run(*selectors, **options):
        print(result)
