#!/bin/bash
# Process 1 of a node, in namespaces of its own. It builds a root in which nothing of the machine
# can be written, and then runs what systemd would. namespaces.sh calls it with the node's number.
set -euo pipefail
# shellcheck source=tests/kubelets/cluster/common.sh
. "$(dirname "$0")/common.sh"
number=$1

lay_out_files() {
    mkdir -p usr etc/{cni/net.d,containerd,kubernetes/manifests} var/{lib,log} run tmp root dev proc sys \
        opt/{kube,images,nodesift} checkout old-root
    for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$folder"; done
    ln -s ../run var/run
    mount -t overlay -o "ro,lowerdir=$PACKAGES/usr:/usr" overlay usr
    mount --bind -o ro "$KUBE/bin" opt/kube
    mount --bind -o ro "$STATE/images" opt/images
    mount --bind -o ro "$REPOSITORY" checkout
    ((number > 0)) || cp "$NODESIFT" opt/nodesift
    cp -a /etc/alternatives etc
    cp -L /etc/os-release /etc/protocols etc
    echo 'root:x:0:0::/root:/bin/bash' >etc/passwd
    echo 'root:x:0:' >etc/group
    echo "127.0.0.1 localhost $(hostname)" >etc/hosts
    echo 'nameserver 127.0.0.1' >etc/resolv.conf
    tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
}

mount_kernel_files() {
    mount -t tmpfs tmpfs run
    mount -t tmpfs -o mode=755 tmpfs dev
    cp -a /dev/{full,null,random,tty,urandom,zero} dev
    mkdir dev/{pts,shm}
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    ln -s /proc/self/fd dev/fd
    ln -s null dev/kmsg

    # The kubelet would change these settings for the whole machine, so it finds them set, in plain files.
    mount -t proc proc proc
    mount --bind proc/sys proc/sys
    mount --bind proc/sys/net proc/sys/net
    mount -o remount,bind,ro proc/sys
    while read -r setting value; do
        echo "$value" >"run/${setting##*/}"
        mount --bind "run/${setting##*/}" "proc/sys/$setting"
    done <<-END
		kernel/keys/root_maxbytes 25000000
		kernel/keys/root_maxkeys 1000000
		kernel/panic 10
		kernel/panic_on_oops 1
		vm/overcommit_memory 1
		vm/panic_on_oom 0
	END

    mount -t sysfs -o ro sysfs sys
    mount -t tmpfs tmpfs sys/fs/cgroup
    for hierarchy in $HIERARCHIES; do
        mount --mkdir -t cgroup -o "${hierarchy/systemd/none,name=systemd}" cgroup "sys/fs/cgroup/$hierarchy"
    done
}

# Node n has the address 10.99.0.1n, and its pods 10.244.n.0/24.
connect() {
    within 20 ip link show eth0
    ip link set lo up
    ip address add "10.99.0.1$number/24" dev eth0
    ip link set eth0 up
    ip route add default via 10.99.0.1 # leads nowhere, but a Service's address needs a route
    for other in "${!NODES[@]}"; do
        ((other == number)) || ip route add "10.244.$other.0/24" via "10.99.0.1$other"
    done
    echo 1 >proc/sys/net/ipv4/ip_forward
    jq --null-input --arg subnet "10.244.$number.0/24" '{cniVersion: "0.4.0", name: "pods", plugins: [
        {type: "ptp", ipam: {type: "host-local", $subnet, routes: [{dst: "0.0.0.0/0"}]}}]}' >etc/cni/net.d/pods.conflist
}

run_services() {
    local settings=/checkout/tests/kubelets/cluster
    containerd --config $settings/containerd.toml &>/var/log/containerd.log &
    ((number > 0)) || etcd --data-dir /var/lib/etcd --unsafe-no-fsync &>/var/log/etcd.log &
    within 60 ctr version
    for image in /opt/images/*.tar; do
        if ((number == 0)) || [[ ! $image =~ apiserver|controller ]]; then ctr -n k8s.io images import "$image"; fi
    done
    touch /run/booted
    # In a privileged pod, kube-proxy would get a /proc/sys that can be written.
    { within 600 test -s /etc/kubernetes/proxy.conf && kube-proxy --config $settings/kube-proxy.yaml; } &>/var/log/kube-proxy.log &
    within 600 test -s /var/lib/kubelet/config.yaml
    while sleep 0.5; do
        kubelet --config /var/lib/kubelet/config.yaml --node-ip "10.99.0.1$number" --kubeconfig /etc/kubernetes/kubelet.conf \
            --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf &>>/var/log/kubelet.log || true
    done
}

hostname "${NODES[number]}"
root=$STATE/$(hostname)
mkdir "$root"
mount --bind "$root" "$root"
cd "$root"
lay_out_files
mount_kernel_files
connect
pivot_root . old-root
cd /
umount --lazy /old-root
mount --make-rshared /
exec env --ignore-environment "PATH=$NODE_PATH" "number=$number" bash -c "$(declare -f within run_services); run_services"
