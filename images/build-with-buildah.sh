#!/usr/bin/env bash
# Builds the four images without a container engine or an image registry.
# Needs root, buildah, debootstrap and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
tag=$1
python=$(cat .python-version)
base=localhost/landsat-bench-base:$python

if ! buildah inspect --type image "$base" >/dev/null 2>&1; then
    root=$(mktemp -d)
    debootstrap --variant=minbase --include=ca-certificates,libexpat1 bookworm "$root"
    rm -f "$root"/var/cache/apt/archives/*.deb
    # Debian's own Python is too old. This one goes where the official image has its own.
    rm -r "${root:?}/usr/local"
    micromamba create --yes --quiet --always-copy --channel conda-forge \
        --prefix "$root/usr/local" --relocate-prefix /usr/local "python=$python"
    ln -sf /etc/ssl/certs/ca-certificates.crt "$root/usr/local/ssl/cert.pem"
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
