#!/bin/sh
# Builds nodesift and fills a folder with all that the image holds: the program, the C libraries
# that it loads, and the public certificate authorities. Further arguments go to `cargo install`.
# If NODESIFT names a program that is already built, that one is used.
set -eu
root=${1:?usage: build-root.sh FOLDER [ARGUMENT...]}
shift

if [ -n "${NODESIFT:-}" ]; then
    install -D "$NODESIFT" "$root/nodesift"
else
    cargo install --locked --no-track --path "$(dirname "$0")/.." --root "$root" "$@"
    mv "$root/bin/nodesift" "$root/nodesift"
    rmdir "$root/bin"
fi
strip "$root/nodesift"

for file in $(ldd "$root/nodesift" | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do
    install -D "$file" "$root$file"
done
