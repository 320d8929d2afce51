#!/usr/bin/env bash
# Builds a static binary, and an image that holds nothing else. Linux only; it pulls no image.
# Usage: build-image.sh [TAG [CARGO_PROFILE]]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT

# The flags reach only the last step, so an ordinary build's dependencies are reused, and its
# binary is left as it is.
(cd "$here/../.." && cargo rustc --locked --profile "${2:-release}" --bin flakelease -- \
  -C target-feature=+crt-static -C strip=symbols --emit "link=$context/flakelease")

chmod 755 "$context/flakelease"
mkdir "$context/data" "$context/certs"
cp "$here/Dockerfile" "$context"
docker build --quiet --tag "${1:-flakelease}" "$context"
