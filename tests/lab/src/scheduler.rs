//! The stock kube-scheduler.

use std::fs;

use serde_json::{Value, json};

use crate::control_plane::{CERTIFICATE, CERTIFICATE_KEY, ControlPlane, server_command};
use crate::http::Client;
use crate::metrics::Metrics;
use crate::objects::merge;
use crate::port::Port;
use crate::process::Process;

/// A running kube-scheduler.
pub struct Scheduler {
    pub process: Process,
    client: Client,
    _port: Port,
}

impl Scheduler {
    /// Starts with these KubeSchedulerConfiguration fields, and waits until it schedules.
    /// Unless `config` says otherwise, leader election is off, and the client is the administrator
    /// and may make 5,000 requests a second.
    pub fn start(plane: &ControlPlane, config: Value) -> Scheduler {
        Scheduler::with_flags(plane, config, &[])
    }

    pub fn with_flags(plane: &ControlPlane, config: Value, flags: &[&str]) -> Scheduler {
        let mut whole = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.kubeconfig(), "qps": 5000, "burst": 5000},
        });
        whole["leaderElection"] = json!({"leaderElect": false});
        merge(&mut whole, config);

        let port = Port::claim();
        let file = plane.write(
            &format!("scheduler-{}.json", port.number()),
            &whole.to_string(),
        );
        let mut command = server_command("kube-scheduler");
        command
            .current_dir(plane.dir())
            .arg(format!("--config={}", file.display()))
            .args([
                "--bind-address=127.0.0.1",
                &format!("--secure-port={}", port.number()),
            ])
            .args([
                "--tls-cert-file",
                CERTIFICATE,
                "--tls-private-key-file",
                CERTIFICATE_KEY,
            ])
            .arg("--authorization-always-allow-paths=/readyz,/metrics")
            .args(flags);
        let certificate = fs::read(plane.dir().join(CERTIFICATE)).expect("the certificate");
        let client = Client::trusting(&format!("https://{}", port.address()), &certificate);
        let mut process = Process::spawn(command);
        // Before 1.31 there is no /readyz.
        process.wait_until(|| matches!(client.status("/readyz"), Some(200 | 404)));
        Scheduler {
            process,
            client,
            _port: port,
        }
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.client.get("/metrics").body)
    }
}
