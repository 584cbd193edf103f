#!/bin/bash
# A kubeadm cluster in Linux namespaces, on a network that has no way out. It needs root, cgroup v1,
# apt and micromamba, and installs nothing outside the cache folder. common.sh lists the commands.
set -euo pipefail
HERE=$(realpath "$(dirname "$0")")
# shellcheck source=tests/kubelets/cluster/common.sh
. "$HERE/common.sh"
export STATE=$CACHE/kubelets PACKAGES=$CACHE/node-packages KUBE=$CACHE/node-$KUBERNETES
export HIERARCHIES="blkio cpu cpuacct cpuset devices freezer memory pids systemd"
export NODE_PATH=/opt/kube:/opt/nodesift:/usr/sbin:/usr/bin
PATH=$PATH:/usr/sbin

install_programs() {
    [ -x "$KUBE/bin/kubelet" ] || micromamba create --yes --quiet --channel conda-forge --prefix "$KUBE" \
        kubernetes-{server,client,node}=="$KUBERNETES" etcd==3.4.16 kubernetes-helm==4.2.0
    if ! type ip jq >/dev/null; then
        echo "ip (from iproute2) and jq must be on PATH" >&2 && exit 1
    fi
    [ ! -e "$PACKAGES/complete" ] || return 0
    # Unpacked and not installed, since the package would start a containerd.
    mkdir -p "$PACKAGES/lists/partial"
    (
        cd "$PACKAGES"
        apt-get -qq -oAPT::Sandbox::User=root "-oDir::State::Lists=$PWD/lists" update
        apt-get -qq -oAPT::Sandbox::User=root "-oDir::State::Lists=$PWD/lists" download busybox-static containerd containernetworking-plugins runc \
            iptables libip6tc2 libnetfilter-conntrack3 libnfnetlink0 libnftnl11
        for package in *.deb; do dpkg-deb -x "$package" .; done
        for tool in ip{,6}tables{,-restore,-save}; do ln -sf xtables-nft-multi "usr/sbin/$tool"; done
        mkdir -p usr/libexec/kubernetes/kubelet-plugins/volume/exec # kube-controller-manager's pod mounts it
        rm -r ./*.deb lists
        touch complete
    )
}

# Below the caller's own, so that the caller's limits hold for the cluster.
make_cgroups() {
    local hierarchy parent folder
    for hierarchy in $HIERARCHIES; do
        parent=/sys/fs/cgroup/$hierarchy$(grep -E "[:=]$hierarchy:" /proc/self/cgroup | cut -d: -f3)/nodesift-kubelets
        echo "$parent" >>"$STATE/cgroups"
        for folder in "$parent" "${NODES[@]/#/$parent/}"; do
            mkdir "$folder"
            [ "$hierarchy" != cpuset ] || cp "$folder"/../cpuset.{cpus,mems} "$folder"
        done
    done
}

# Takes a name, and the id of an `unshare`. Records the id of the process 1 that it starts.
record() {
    within 20 pgrep --parent "$2"
    pgrep --parent "$2" >"$STATE/$1.pid"
}

# Process 1 of the outer namespaces, which hold the network's switch. All nodes end with it.
network() {
    ip link add switch type bridge
    ip address add 10.99.0.1/24 dev switch
    ip link set switch up
    for number in "${!NODES[@]}"; do
        local node=${NODES[number]}
        (
            while read -r parent; do echo $BASHPID >"$parent/$node/cgroup.procs"; done <"$STATE/cgroups"
            exec unshare --cgroup --ipc --mount --net --pid --uts --fork --kill-child "$HERE/node.sh" "$number"
        ) &>"$STATE/$node.log" &
        record "$node" $!
        ip link add "$node" type veth peer name eth0 netns "$(cat "$STATE/$node.pid")"
        ip link set "$node" master switch up
    done
    wait
}

in_network() { nsenter --target "$(cat "$STATE/network.pid")" --ipc --mount --net --pid --uts "$@"; }

on() {
    in_network nsenter --target "$(cat "$STATE/$1.pid")" --all \
        env --ignore-environment "PATH=$NODE_PATH" "${NODE_ENVIRONMENT[@]}" "${@:2}"
}

plug() { in_network ip link set "$1" "$2"; }

up() {
    if [ "$(id -u)" != 0 ] || [ ! -d /sys/fs/cgroup/cpuset ]; then
        echo "this cluster needs root and cgroup v1; with Docker and kind, set KUBELETS=kind" >&2 && exit 1
    fi
    down
    install_programs
    "$HERE/images.sh" "$STATE/images" "$KUBE/bin" "$(find "$PACKAGES" -path '*/bin/busybox')"
    make_cgroups
    unshare --ipc --mount --net --pid --uts --fork --mount-proc "$HERE/namespaces.sh" network &>"$STATE/network.log" </dev/null &
    record network $!
    trap 'tail "$STATE"/*.log >&2' ERR
    local node join joining=() config=/checkout/tests/kubelets/cluster/kubeadm.yaml
    for node in "${NODES[@]}"; do within 120 on "$node" test -e /run/booted; done

    on cp kubeadm init --config $config &>"$STATE/init.log"
    on cp kubeadm kubeconfig user --config $config --client-name system:kube-proxy >"$STATE/proxy.conf"
    read -ra join < <(on cp kubeadm token create --print-join-command)
    for node in "${NODES[@]}"; do
        cp "$STATE/proxy.conf" "$STATE/$node/etc/kubernetes"
        [ "$node" != cp ] || continue
        on "$node" "${join[@]}" --skip-phases preflight &>"$STATE/join-$node.log" &
        joining+=($!)
    done
    for node in "${joining[@]}"; do wait "$node"; done
    on cp kubectl wait --for condition=Ready --timeout 2m nodes --all
    echo "the cluster is up after $SECONDS s"
}

down() {
    local id parent
    id=$(cat "$STATE/network.pid" 2>/dev/null) || true
    # After a reboot the id may be another program's.
    if [ -n "$id" ] && grep -qsaF namespaces.sh "/proc/$id/cmdline"; then
        kill -KILL "$id"
        within 120 test ! -e "/proc/$id"
    fi
    if [ -e "$STATE/cgroups" ]; then
        while read -r parent; do
            [ ! -d "$parent" ] || within 30 find "$parent" -depth -type d -delete
        done <"$STATE/cgroups"
    fi
    rm -rf --one-file-system "$STATE"
}

"$@"
