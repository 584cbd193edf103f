#!/bin/sh
# Builds nodesift and fills a folder with all that the image holds: the program, the C libraries
# that it loads, and the public certificate authorities. Further arguments go to `cargo install`.
set -eu
root=${1:?usage: build-root.sh FOLDER [ARGUMENT...]}
shift

cargo install --locked --no-track --path "$(dirname "$0")/.." --root "$root" "$@"
mv "$root/bin/nodesift" "$root/nodesift"
rmdir "$root/bin"
strip "$root/nodesift"

for file in $(ldd "$root/nodesift" | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do
    install -D "$file" "$root$file"
done
