#!/usr/bin/env bash
# Install the wheel without extras under Jazzy's numpy, and localize with it, away from the checkout.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/source"
cp -r LICENSE config lake_localizer launch package.xml pyproject.toml resource setup.* "$scratch/source"
cd "$scratch"
"$checkout/.venv/bin/pip" wheel --quiet --no-deps ./source
"$PYTHON" -m venv venv
venv/bin/pip install --quiet ./*.whl "numpy<2"

installed=venv/bin/lake-localizer
$installed simulate summer --length 200 --laps 0.3
$installed simulate autumn --length 200 --laps 0.2 --season autumn
$installed inspect summer
if $installed train summer --out model 2> refusal; then exit 1; fi
grep "extra 'map'" refusal
"$checkout/.venv/bin/lake-localizer" train summer --out model
HF_HOME=$scratch/none HF_HUB_OFFLINE=1 $installed evaluate model --survey autumn --reference autumn.truth.csv --out report
venv/bin/python - <<'PYTHON'
import json
figures = json.load(open("report/metrics.json"))["models"]["model"]
assert figures["tracking"] > 0.8 and figures["wrong"] == 0, figures
PYTHON
