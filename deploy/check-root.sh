#!/bin/sh
# Checks the image without a container engine: builds its root as the Dockerfile does, and serves
# from it as the image's user. Needs root, for chroot. Arguments go to `cargo install`.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT

deploy/build-root.sh "$work/root" "$@"
(cd "$work/root" && find . -type f && du -sh .)
cp examples/cluster.yaml "$work/root"
chroot --userspec=65532:65532 "$work/root" /nodesift serve --snapshot /cluster.yaml \
    --listen 127.0.0.1:0 2>"$work/log" &
server=$!

until address=$(grep -o '127\.0\.0\.1:[0-9]*' "$work/log"); do
    kill -0 "$server" || { cat "$work/log"; exit 1; }
    sleep 1
done
curl --silent --fail --noproxy '*' "http://$address/filter" --data @examples/filter-request.json |
    grep -F '"NodeNames":["'
