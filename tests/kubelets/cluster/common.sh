# shellcheck shell=bash
# What the two kinds of cluster share. Each is a script with these commands:
#   up, down            start or remove the nodes cp, w1 and w2
#   on NODE COMMAND...  run a command there as root. On cp, kubectl, helm, jq and nodesift work
#   plug NODE up|down   connect or cut the node's network
# Every node has this repository in $CHECKOUT, and the images $REGISTRY/nodesift:0.1.0 and $REGISTRY/busybox:1.

REPOSITORY=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../..")
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/nodesift
NODES=(cp w1 w2)
REGISTRY=registry.invalid
KUBERNETES=1.34.3
NODESIFT=${NODESIFT:-${CARGO_TARGET_DIR:-$REPOSITORY/target}/debug/nodesift}
NODE_ENVIRONMENT=(HOME=/root KUBECONFIG=/etc/kubernetes/admin.conf CHECKOUT=/checkout "REGISTRY=$REGISTRY")
export REPOSITORY CACHE NODES REGISTRY KUBERNETES NODESIFT NODE_ENVIRONMENT

# Takes a number of seconds, and a command to repeat until it succeeds.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" &>/dev/null; do
        ((SECONDS < deadline)) || { echo "gave up after $1 s: ${*:2}" >&2 && return 1; }
        sleep 0.2
    done
}
