//! Which certificates nodesift's clients accept, beside kubectl.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lab::{
    ControlPlane, MockServer, Nodesift, Port, Process, Reply, kubeconfig, node, pod, run, wait_for,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{BINARY, config_with, kubectl, openssl, refusal, serve, snapshot};

const AUTHORITY: &str = "-addext basicConstraints=critical,CA:TRUE";
const EXPIRED: &str = "-startdate 20200101000000Z -enddate 20210101000000Z";
const NOT_YET_VALID: &str = "-startdate 21000101000000Z -enddate 21010101000000Z";
const OPENSSL_CONFIG: &str = "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nunique_subject=no\nnew_certs_dir=.\n\
    rand_serial=yes\ndefault_days=2\ndefault_md=sha256\ncopy_extensions=copy\npolicy=names\n\
    [names]\ncommonName=supplied\norganizationName=supplied\n";

/// Certificates in a folder. Each is for 127.0.0.1, for `<name>.test`, and for an administrator.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        let all = Self(tempfile::tempdir().unwrap());
        fs::write(all.path("index"), "").unwrap();
        fs::write(all.path("config"), OPENSSL_CONFIG).unwrap();
        all
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn openssl(&self, args: &str) {
        run(&mut openssl(self.0.path(), args));
    }

    /// Writes `<name>.key`, and `<name>.crt` with its issuer's chain. `asked` goes to `openssl req`,
    /// and `granted` to `openssl ca`.
    fn issue(&self, name: &str, curve: &str, issuer: &str, asked: &str, granted: &str) {
        self.openssl(&format!(
            "req -newkey ec -pkeyopt ec_paramgen_curve:{curve} -nodes -keyout {name}.key -out request \
             -subj /CN={name}/O=system:masters -addext subjectAltName=IP:127.0.0.1,DNS:{name}.test {asked}"
        ));
        let (signer, chain) = match issuer == name {
            true => ("-selfsign".to_owned(), Vec::new()),
            false => (
                format!("-cert {issuer}.crt"),
                fs::read(self.path(&format!("{issuer}.crt"))).unwrap(),
            ),
        };
        self.openssl(&format!(
            "ca -batch -notext -config config -in request -out issued {signer} -keyfile {issuer}.key {granted}"
        ));
        let issued = fs::read(self.path("issued")).unwrap();
        fs::write(self.path(&format!("{name}.crt")), [issued, chain].concat()).unwrap();
    }

    fn kubeconfig(&self, cluster: Value, user: Value) -> PathBuf {
        fs::write(
            self.path("kubeconfig"),
            kubeconfig(cluster, user).to_string(),
        )
        .unwrap();
        self.path("kubeconfig")
    }
}

#[test]
fn the_api_server_is_believed_exactly_where_kubectl_believes_it() {
    let all = Certificates::new();
    let for_clients = format!("{AUTHORITY} -addext extendedKeyUsage=clientAuth");
    let issued = [
        ("own", "P-256", "own", AUTHORITY, ""),
        ("own-expired", "P-256", "own-expired", AUTHORITY, EXPIRED),
        ("own-early", "P-256", "own-early", AUTHORITY, NOT_YET_VALID),
        ("own-client", "P-256", "own-client", &for_clients, ""),
        ("root", "P-521", "root", AUTHORITY, ""),
        ("middle", "P-521", "root", AUTHORITY, "-md sha384"),
        ("leaf", "P-521", "middle", "", "-md sha512"),
        ("under-leaf", "P-256", "leaf", "", ""),
        ("small", "P-256", "root", "", ""),
        ("expired", "P-521", "root", "", EXPIRED),
        ("root-384", "P-384", "root-384", AUTHORITY, ""),
        ("middle-256", "P-256", "root-384", AUTHORITY, "-md sha512"),
        ("long-hash", "P-256", "middle-256", "", "-md sha512"),
    ];
    let mut flags = vec![format!(
        "--client-ca-file={}",
        all.path("root.crt").display()
    )];
    for (name, curve, issuer, asked, granted) in issued {
        all.issue(name, curve, issuer, asked, granted);
        let path = all.path(name).display().to_string();
        flags.push(format!(
            "--tls-sni-cert-key={path}.crt,{path}.key:{name}.test,*.{name}.test"
        ));
    }
    // Their names, with other keys.
    let twins = Certificates::new();
    twins.issue("own", "P-256", "own", AUTHORITY, "");
    twins.issue("root", "P-521", "root", AUTHORITY, "");
    for name in ["own", "root"] {
        fs::copy(
            twins.path(&format!("{name}.crt")),
            all.path(&format!("{name}-twin.crt")),
        )
        .unwrap();
    }
    all.openssl("x509 -in leaf.crt -out leaf-alone.crt");
    all.openssl("ec -in leaf.key -out sec1.key");
    let plane = ControlPlane::with_flags(&Vec::from_iter(flags.iter().map(String::as_str)));

    for (server, authority, key, cause) in [
        ("own", "own", "leaf", None),
        ("root", "root", "sec1", None),
        ("leaf", "root", "leaf", None),
        ("leaf", "leaf-alone", "leaf", None),
        ("small", "root", "leaf", None),
        ("long-hash", "root-384", "leaf", None),
        ("other.own", "own", "leaf", Some("not valid for name")),
        ("other.leaf", "root", "leaf", Some("not valid for name")),
        ("own-expired", "own-expired", "leaf", Some("Expired")),
        ("own-early", "own-early", "leaf", Some("NotValidYet")),
        ("own-client", "own-client", "leaf", Some("InvalidPurpose")),
        ("expired", "root", "leaf", Some("expired")),
        (
            "own",
            "own-twin",
            "leaf",
            Some("not itself one of the trusted"),
        ),
        ("small", "root-twin", "leaf", Some("BadSignature")),
        ("leaf", "own", "leaf", Some("UnknownIssuer")),
        (
            "under-leaf",
            "root",
            "leaf",
            Some("invalid peer certificate"),
        ),
        ("own", "own", "middle", Some("does not go with")),
    ] {
        let file = all.kubeconfig(
            json!({
                "server": plane.api.client().url(), "tls-server-name": format!("{server}.test"),
                "certificate-authority": format!("{authority}.crt"),
            }),
            json!({"client-certificate": "leaf.crt", "client-key": format!("{key}.key")}),
        );
        let judged = kubectl(&file, "get --raw=/api/v1/nodes").output().unwrap();
        assert_eq!(
            judged.status.success(),
            cause.is_none(),
            "{server}: {judged:?}"
        );
        match cause {
            None => assert!(run(&mut snapshot(&[&file])).contains("kube-system")),
            Some(cause) => {
                let message = refusal(&mut snapshot(&[&file]));
                assert!(message.contains(cause), "{server}, {authority}: {message}");
            }
        }
    }
}

#[test]
fn a_server_with_a_trusted_certificate_but_not_its_key_is_refused() {
    let all = Certificates::new();
    for name in ["own", "other"] {
        all.issue(name, "P-256", name, AUTHORITY, "");
    }
    for (key, cause) in [("own.key", "418"), ("other.key", "BadSignature")] {
        let server = MockServer::with_tls(&all.path("own.crt"), &all.path(key), |_| {
            Reply::text(418, "")
        });
        let cluster = json!({"server": server.url(), "certificate-authority": "own.crt"});
        let message = refusal(&mut snapshot(&[&all.kubeconfig(cluster, json!({}))]));
        assert!(message.contains(cause), "{message}");
    }
}

fn write_cluster(all: &Certificates) -> String {
    let list = json!({"kind": "List", "items": [Value::from(node("the-node"))]});
    fs::write(all.path("cluster.json"), list.to_string()).unwrap();
    format!("--snapshot={}", all.path("cluster.json").display())
}

#[test]
fn explain_reaches_a_nodesift_that_is_its_own_authority_with_a_p521_key() {
    let (all, port) = (Certificates::new(), Port::claim());
    for name in ["own", "other"] {
        all.issue(name, "P-521", name, AUTHORITY, "");
    }
    let _nodesift = serve(&[
        write_cluster(&all),
        format!("--listen={}", port.address()),
        format!("--tls-cert={}", all.path("own.crt").display()),
        format!("--tls-key={}", all.path("own.key").display()),
    ]);
    fs::write(all.path("pod.json"), Value::from(pod("web")).to_string()).unwrap();
    let explain = |authority: &str| {
        let mut command = Command::new(BINARY);
        command.args([
            "explain",
            "-f",
            "pod.json",
            "--server",
            &format!("https://{}", port.address()),
        ]);
        command
            .current_dir(all.0.path())
            .env_clear()
            .env("SSL_CERT_FILE", authority);
        command
    };
    let is_explained = || {
        String::from_utf8_lossy(&explain("own.crt").output().unwrap().stdout).contains("the-node")
    };
    wait_for("an explanation", is_explained);
    let message = refusal(&mut explain("other.crt"));
    assert!(
        message.contains("not itself one of the trusted"),
        "{message}"
    );
}

#[test]
fn load_queries_reach_openssl_with_a_p521_key_in_either_version_of_tls() {
    let all = Certificates::new();
    all.issue("own", "P-521", "own", AUTHORITY, "");
    for options in [
        "-tls1_3",
        "-tls1_2",
        "-tls1_2 -groups P-521 -sigalgs ECDSA+SHA256",
    ] {
        let port = Port::claim();
        let args = format!(
            "s_server -www -cert own.crt -key own.key -accept {} {options}",
            port.address()
        );
        let _server = Process::spawn(openssl(all.0.path(), &args));
        let source =
            json!({"url": format!("https://{}", port.address()), "caFile": all.path("own.crt")});
        let config = config_with(
            "advise",
            "LoadAware",
            json!({"prometheus": source, "interval": "200ms"}),
        );
        let nodesift = Nodesift::start(BINARY, &config, &[write_cluster(&all)]);
        wait_for(options, || {
            nodesift
                .process
                .log()
                .contains("the server answered 200 OK")
        });
    }
}
