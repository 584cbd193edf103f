#!/bin/bash
# A kind cluster, with the image that Docker builds. It needs kind, Docker and Helm on PATH. common.sh lists the commands.
set -euo pipefail
# shellcheck source=tests/kubelets/cluster/common.sh
. "$(dirname "$0")/common.sh"
NAME=nodesift
declare -A CONTAINERS=([cp]=$NAME-control-plane [w1]=$NAME-worker [w2]=$NAME-worker2)

on() { docker exec --interactive "${CONTAINERS[$1]}" env "${NODE_ENVIRONMENT[@]}" "${@:2}"; }

plug() {
    local change=--delete
    [ "$2" = up ] || change=--insert
    on "$1" iptables --table raw $change PREROUTING --in-interface eth0 --jump DROP
}

# Takes a node's name, its role, and the kind of kubeadm's configuration that sets it up.
node() {
    cat <<-END
		- role: $2
		  extraMounts: [{hostPath: "$REPOSITORY", containerPath: /checkout, readOnly: true}]
		  kubeadmConfigPatches: ['{"kind": "$3", "nodeRegistration": {"name": "$1"}}']
	END
}

up() {
    mkdir -p "$CACHE"
    docker build --tag "$REGISTRY/nodesift:0.1.0" "$REPOSITORY"
    docker build --tag "$REGISTRY/busybox:1" - <<-END
		FROM busybox:1.37
		USER 65535:65535
		CMD ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]
	END
    {
        printf 'apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes:\n'
        node cp control-plane InitConfiguration
        node w1 worker JoinConfiguration
        node w2 worker JoinConfiguration
    } | kind create cluster --name $NAME --image "kindest/node:v$KUBERNETES" --kubeconfig "$CACHE/kind.conf" --config -
    kind load docker-image --name $NAME "$REGISTRY/nodesift:0.1.0" "$REGISTRY/busybox:1"

    local image
    image=$(docker create "$REGISTRY/nodesift:0.1.0")
    docker cp "$image:/nodesift" - | docker cp - "${CONTAINERS[cp]}:/usr/local/bin"
    docker rm "$image"
    docker cp --follow-link "$(command -v helm)" "${CONTAINERS[cp]}:/usr/local/bin/helm"
    on cp kubectl wait --for condition=Ready --timeout 3m nodes --all
}

down() { kind delete cluster --name $NAME --kubeconfig "$CACHE/kind.conf"; }

"$@"
