//! etcd, kube-apiserver and kube-controller-manager.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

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
use crate::reuse::{self, Fresh};
use crate::slot::Slot;
use crate::wait::wait_for;

const ADMIN_TOKEN: &str = "lab-admin";
pub(crate) const CERTIFICATE: &str = "apiserver.crt";
pub(crate) const CERTIFICATE_KEY: &str = "apiserver.key";

/// The certificate and the key that the first API server made. Later ones save the time for that.
static IDENTITY: OnceLock<[(&str, Vec<u8>); 2]> = OnceLock::new();

/// Benchmarks are optimised builds. They measure new servers with Go's default settings.
const IS_TEST: bool = cfg!(debug_assertions);

/// [`Servers`] that one test has to itself. They hold nothing of an earlier test's.
pub struct ControlPlane {
    /// `None` only while this is being dropped.
    servers: Option<Servers>,
    /// Set if the next test may have them.
    fresh: Option<Fresh>,
    _slot: Slot,
}

impl ControlPlane {
    pub fn start() -> ControlPlane {
        ControlPlane::with_flags(&[])
    }

    /// Starts with further kube-apiserver flags.
    pub fn with_flags(flags: &[&str]) -> ControlPlane {
        let (slot, is_shared) = (Slot::take(), IS_TEST && flags.is_empty());
        let (servers, fresh) = match is_shared.then(reuse::take).flatten() {
            Some((servers, fresh)) => (servers, Some(fresh)),
            None => {
                let servers = Servers::start(flags);
                let fresh = is_shared.then(|| Fresh::note(&servers));
                (servers, fresh)
            }
        };
        ControlPlane {
            servers: Some(servers),
            fresh,
            _slot: slot,
        }
    }
}

impl Deref for ControlPlane {
    type Target = Servers;

    fn deref(&self) -> &Servers {
        self.servers.as_ref().expect("running servers")
    }
}

impl DerefMut for ControlPlane {
    fn deref_mut(&mut self) -> &mut Servers {
        self.servers.as_mut().expect("running servers")
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if let Some((servers, fresh)) = self.servers.take().zip(self.fresh.take())
            && !std::thread::panicking()
        {
            reuse::give_back(servers, fresh);
        }
    }
}

/// A running etcd and kube-apiserver. There are no kubelets: a node is only an API object.
pub struct Servers {
    pub api: Api,
    /// Kill it to play an outage; [`Servers::restart_api_server`] ends that.
    pub api_server: Process,
    pub etcd: Process,
    dir: TempDir,
    ports: [Port; 3],
}

impl Servers {
    fn start(flags: &[&str]) -> Servers {
        let dir = tempfile::Builder::new()
            .prefix("lab-")
            .tempdir()
            .expect("a scratch folder");
        let ports = [(); 3].map(|()| Port::claim());
        let [api_port, etcd_port, peer_port] = &ports;
        let etcd = start_etcd(dir.path(), etcd_port, peer_port);
        for (name, content) in IDENTITY.get().into_iter().flatten() {
            fs::write(dir.path().join(name), content).expect("writing the certificate");
        }
        let mut api_server = start_api_server(dir.path(), api_port, etcd_port, flags);

        // A server that finds no certificate makes one, and writes the key after it.
        api_server.wait_until(|| dir.path().join(CERTIFICATE_KEY).exists());
        let certificate = dir.path().join(CERTIFICATE);
        let url = format!("https://{}", api_port.address());
        let client = Client::trusting(&url, &fs::read(certificate).expect("the certificate"));
        let api = Api::new(client.with_token(ADMIN_TOKEN));

        let mut servers = Servers {
            api,
            api_server,
            etcd,
            dir,
            ports,
        };
        servers.write(
            "kubeconfig",
            &servers.kubeconfig_for(ADMIN_TOKEN).to_string(),
        );
        servers.wait_ready();
        let read = |name| (name, fs::read(servers.dir().join(name)).expect(name));
        IDENTITY.get_or_init(|| [CERTIFICATE, CERTIFICATE_KEY].map(read));
        servers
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
        let mut command = server_command("kube-controller-manager");
        command
            .arg(format!("--kubeconfig={}", self.kubeconfig().display()))
            .arg(format!("--controllers={}", controllers.join(",")))
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(["--kube-api-qps=1000", "--kube-api-burst=1000"])
            // A claim is bound to a new volume only at the next pass, by default in up to 15 s.
            .arg("--pvclaimbinder-sync-period=1s");
        Process::spawn(command)
    }
}

/// The command for etcd or one of Kubernetes' servers.
pub(crate) fn server_command(program: &str) -> Command {
    let mut command = Command::new(programs::kube(program));
    if IS_TEST {
        // Trades memory for CPU time.
        command.env("GOGC", "400");
    }
    command
}

fn start_etcd(dir: &Path, client: &Port, peer: &Port) -> Process {
    let [client, peer] = [client, peer].map(|port| format!("http://{}", port.address()));
    let mut command = server_command("etcd");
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
    let mut command = server_command("kube-apiserver");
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
