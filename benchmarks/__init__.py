"""Times fusec beside its peers. Run `python -m benchmarks --help`."""

import os

# Both peers report their use over the network unless these are set before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
