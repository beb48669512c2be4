#!/usr/bin/env bash
# Builds the four images without a container engine or an image registry. Needs root, buildah and debootstrap.
set -euo pipefail
cd "$(dirname "$0")/.."
tag=$1
base=localhost/landsat-bench-base

if ! buildah inspect --type image "$base" >/dev/null 2>&1; then
    root=$(mktemp -d)
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates,libexpat1 bookworm "$root"
    rm -f "$root"/var/cache/apt/archives/*.deb
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$root" /
    buildah commit --quiet --rm "$container" "$base"
    rm -rf "$root"
fi

bundle=/etc/ssl/certs/ca-certificates.crt
for step in prepare acquire embed reduce; do
    buildah build --isolation chroot --volume "$bundle:$bundle:ro" --build-arg "BASE_IMAGE=$base" \
        --file "images/$step/Dockerfile" --tag "localhost/landsat-bench-$step:$tag" .
done
buildah images --filter 'reference=localhost/landsat-bench-*'
