//! etcd, kube-apiserver and kube-controller-manager.

use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::{Condvar, Mutex};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::Api;
use crate::http::Client;
use crate::objects::{name_of, pod, priority_class};
use crate::port::Port;
use crate::process::Process;
use crate::programs;
use crate::wait::wait_for;

const ADMIN_TOKEN: &str = "lab-admin";
pub(crate) const CERTIFICATE: &str = "apiserver.crt";
pub(crate) const CERTIFICATE_KEY: &str = "apiserver.key";

/// A running etcd and kube-apiserver. There are no kubelets: a node is only an API object.
pub struct ControlPlane {
    pub api: Api,
    /// Kill it to play an outage; [`ControlPlane::restart_api_server`] ends that.
    pub api_server: Process,
    pub etcd: Process,
    dir: TempDir,
    ports: [Port; 3],
    _slot: Slot,
}

impl ControlPlane {
    pub fn start() -> ControlPlane {
        ControlPlane::with_flags(&[])
    }

    /// Starts with further kube-apiserver flags.
    pub fn with_flags(flags: &[&str]) -> ControlPlane {
        let slot = Slot::take();
        let dir = tempfile::Builder::new()
            .prefix("lab-")
            .tempdir()
            .expect("a scratch folder");
        let ports = [(); 3].map(|()| Port::claim());
        let [api_port, etcd_port, peer_port] = &ports;
        let etcd = start_etcd(dir.path(), etcd_port, peer_port);
        let mut api_server = start_api_server(dir.path(), api_port, etcd_port, flags);

        // The server makes its own certificate, and writes the key after it.
        api_server.wait_until(|| dir.path().join(CERTIFICATE_KEY).exists());
        let certificate = dir.path().join(CERTIFICATE);
        let url = format!("https://{}", api_port.address());
        let client = Client::trusting(&url, &fs::read(certificate).expect("the certificate"));
        let api = Api::new(client.with_token(ADMIN_TOKEN));

        let mut plane = ControlPlane {
            api,
            api_server,
            etcd,
            dir,
            ports,
            _slot: slot,
        };
        plane.write("kubeconfig", &plane.kubeconfig_for(ADMIN_TOKEN).to_string());
        plane.wait_ready();
        plane
    }

    /// Kills kube-apiserver and starts it again, with the same address and data.
    pub fn restart_api_server(&mut self) {
        self.api_server.restart();
        self.wait_ready();
    }

    fn wait_ready(&mut self) {
        let paths = ["/readyz", "/api/v1/namespaces/default"];
        let client = self.api.client();
        self.api_server
            .wait_until(|| paths.iter().all(|path| client.status(path) == Some(200)));
    }

    /// A client of etcd's JSON gateway.
    pub fn etcd_client(&self) -> Client {
        let [_, etcd_port, _] = &self.ports;
        Client::new(&format!("http://{}", etcd_port.address()))
    }

    /// The PEM file with the API server's certificate for 127.0.0.1, and its issuer.
    pub fn certificate(&self) -> PathBuf {
        self.dir().join(CERTIFICATE)
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("kubeconfig")
    }

    /// The content of a kubeconfig for another token, such as a service account's.
    pub fn kubeconfig_for(&self, token: &str) -> Value {
        let cluster = json!({
            "server": self.api.client().url(),
            "certificate-authority": self.dir().join(CERTIFICATE),
        });
        kubeconfig(cluster, json!({"token": token}))
    }

    /// A scratch folder that goes with the control plane.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file in the scratch folder.
    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.dir().join(name);
        fs::write(&path, content).expect("writing a scratch file");
        path
    }

    /// Creates the classes for `Pod::priority`, and waits until admission knows them.
    pub fn priority_classes(&self, values: &[i32]) {
        for &value in values {
            let class = self.api.create(priority_class(value));
            let trial = pod("trial").priority(value).into();
            wait_for(&format!("admission to see {}", name_of(&class)), || {
                let path = "/api/v1/namespaces/default/pods?dryRun=All";
                self.api.client().post(path, &trial).status == 201
            });
        }
    }

    /// Starts kube-controller-manager with only these controllers, such as `disruption`.
    pub fn controller_manager(&self, controllers: &[&str]) -> Process {
        let mut command = Command::new(programs::kube("kube-controller-manager"));
        command
            .arg(format!("--kubeconfig={}", self.kubeconfig().display()))
            .arg(format!("--controllers={}", controllers.join(",")))
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(["--kube-api-qps=1000", "--kube-api-burst=1000"]);
        Process::spawn(command)
    }
}

fn start_etcd(dir: &Path, client: &Port, peer: &Port) -> Process {
    let [client, peer] = [client, peer].map(|port| format!("http://{}", port.address()));
    let mut command = Command::new(programs::kube("etcd"));
    command
        .current_dir(dir)
        .args(["--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn"])
        // A lone member still waits for an election before it serves.
        .args(["--heartbeat-interval=20", "--election-timeout=100"])
        .args([
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ])
        .args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ])
        .arg(format!("--initial-cluster=default={peer}"));
    let mut etcd = Process::spawn(command);
    let client = Client::new(&client);
    etcd.wait_until(|| client.status("/health") == Some(200));
    etcd
}

fn start_api_server(dir: &Path, port: &Port, etcd: &Port, flags: &[&str]) -> Process {
    let (private, public) = signing_keys();
    let tokens = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
    for (name, content) in [
        ("sa.key", private),
        ("sa.pub", public),
        ("tokens.csv", tokens),
    ] {
        fs::write(dir.join(name), content).expect("writing the API server's files");
    }
    let mut command = Command::new(programs::kube("kube-apiserver"));
    command
        .current_dir(dir)
        .arg(format!("--etcd-servers=http://{}", etcd.address()))
        .arg(format!("--secure-port={}", port.number()))
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--cert-dir=.",
        ])
        .args([
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/16",
        ])
        .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
        .args([
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
        ])
        .arg("--service-account-issuer=https://lab.invalid")
        // These need controllers: to make service accounts, and to lift a new node's taint.
        .arg("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
        .args(flags);
    Process::spawn(command)
}

/// A fresh private and public key for service account tokens, as PEM.
fn signing_keys() -> (String, String) {
    /// The DER that precedes the point in any P-256 SubjectPublicKeyInfo (RFC 5480).
    const PUBLIC_PREFIX: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
        \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
    let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
    let private = EcdsaKeyPair::generate_pkcs8(algorithm, &random).expect("a new key");
    let pair = EcdsaKeyPair::from_pkcs8(algorithm, private.as_ref(), &random).expect("that key");
    let public = [PUBLIC_PREFIX, pair.public_key().as_ref()].concat();
    (
        pem::encode(&pem::Pem::new("PRIVATE KEY", private.as_ref())),
        pem::encode(&pem::Pem::new("PUBLIC KEY", public)),
    )
}

/// The content of a kubeconfig with one context.
pub fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    })
}

static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// Permission to run a control plane: one for each core, since more only starve each other.
struct Slot;

impl Slot {
    fn take() -> Slot {
        let limit = std::thread::available_parallelism()
            .map_or(2, NonZero::get)
            .clamp(2, 8);
        let mut running = RUNNING.lock();
        ONE_ENDED.wait_while(&mut running, |running| *running >= limit);
        *running += 1;
        Slot
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        ONE_ENDED.notify_one();
    }
}
