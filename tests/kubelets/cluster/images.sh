#!/bin/bash
# Makes the images that a cluster without a registry needs, as archives in a folder.
# Takes that folder, the one with Kubernetes' programs, and a static busybox.
set -euo pipefail
# shellcheck source=tests/kubelets/cluster/common.sh
. "$(dirname "$0")/common.sh"
images=$1 kube=$2 busybox=$3
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
root=$work/root
mkdir -p "$images"

# Packs $root and removes it. Takes the archive's name, the image's config as JSON, and its names.
pack() {
    tar --directory "$root" --owner 0 --group 0 --create --file "$work/layer.tar" .
    rm -r "$root"
    jq --null-input --argjson config "$2" --arg digest "$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)" \
        --arg architecture "$(dpkg --print-architecture)" \
        '{$architecture, os: "linux", config: ($config + {Env: ["PATH=/usr/local/bin:/bin"]}),
          rootfs: {type: "layers", diff_ids: ["sha256:" + $digest]}}' >"$work/config.json"
    jq --null-input '[{Config: "config.json", Layers: ["layer.tar"], RepoTags: $ARGS.positional}]' \
        --args "${@:3}" >"$work/manifest.json"
    tar --directory "$work" --create --file "$images/$1.tar" manifest.json config.json layer.tar
}

install -D "$busybox" "$root/bin/busybox"
for tool in sh sleep; do ln -s busybox "$root/bin/$tool"; done
# As process 1, a shell ignores SIGTERM unless it has a trap.
pack busybox '{"User": "65535:65535", "Cmd": ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]}' \
    "$REGISTRY/busybox:1" registry.k8s.io/pause:3.10.1

for program in kube-apiserver kube-controller-manager kube-scheduler; do
    install -D "$kube/$program" "$root/usr/local/bin/$program"
    # They load no library, but still name the loader.
    loader=$(ldd /bin/sh | grep -o '/[^ ]*/ld-linux[^ ]*')
    install -D "$loader" "$root$loader"
    pack "$program" '{}' "registry.k8s.io/$program:v$KUBERNETES"
done

# As in the Dockerfile.
"$REPOSITORY/deploy/build-root.sh" "$root"
pack nodesift '{"User": "65532:65532", "Entrypoint": ["/nodesift"], "Cmd": ["serve"]}' "$REGISTRY/nodesift:0.1.0"
