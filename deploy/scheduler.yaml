# What kubeadm's kube-scheduler needs once it is given a configuration file.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
  qps: 1000
  burst: 2000
