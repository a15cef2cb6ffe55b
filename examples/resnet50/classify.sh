#!/bin/sh
# classify.sh PICTURE|FOLDER...: classifies photos with a trained ResNet-50 that was exported for a
# batch of 1, in batches of 1, 2, 4 and 8. Run `make` first.
set -eu

here=$(dirname "$0")
build=${LANNER_BUILD:-$here/../../build}
folder=$build/resnet50
[ -f "$folder/resnet50.onnx" ] || "${PYTHON:-python3}" "$here/make_model.py" "$folder"

for batch in 1 2 4 8; do
    echo "In batches of $batch:"
    # These weights were evaluated with this crop and filter.
    "$build/lanner" classify "$folder/resnet50.onnx" "$@" --labels "$folder/labels.txt" \
        --batch $batch --crop 0.95 --filter bicubic
done
