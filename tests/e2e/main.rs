//! nodesift with a real etcd, kube-apiserver and kube-scheduler. See docs/testing.md.
