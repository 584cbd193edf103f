//! A real Prometheus, and stand-ins for the node-exporters that it scrapes.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use crate::control_plane::{CERTIFICATE_KEY, ControlPlane};
use crate::http::{Client, Reply};
use crate::mock::{MockServer, respond};
use crate::port::Port;
use crate::process::Process;
use crate::programs;

const MEMORY_BYTES: f64 = 17_179_869_184.0;

/// Serves node-exporter's metrics of cpu and memory for one node.
pub struct NodeExporter {
    node: String,
    machine: Arc<Mutex<Machine>>,
    server: MockServer,
}

struct Machine {
    cpu: f64,
    memory: f64,
    idle_seconds: f64,
    counted_at: Instant,
}

impl Machine {
    fn page(&mut self, node: &str) -> String {
        let since = std::mem::replace(&mut self.counted_at, Instant::now());
        self.idle_seconds += (1.0 - self.cpu) * (self.counted_at - since).as_secs_f64();
        let (idle, available) = (self.idle_seconds, (1.0 - self.memory) * MEMORY_BYTES);
        format!(
            "node_cpu_seconds_total{{cpu=\"0\",mode=\"idle\"}} {idle}\n\
             node_cpu_seconds_total{{cpu=\"1\",mode=\"idle\"}} {idle}\n\
             node_cpu_seconds_total{{cpu=\"0\",mode=\"nice\"}} 0\n\
             node_uname_info{{nodename=\"{node}\"}} 1\n\
             node_memory_MemAvailable_bytes {available}\n\
             node_memory_MemTotal_bytes {MEMORY_BYTES}\n"
        )
    }
}

impl NodeExporter {
    /// `cpu` and `memory` are the fractions in use.
    pub fn start(node: &str, cpu: f64, memory: f64) -> NodeExporter {
        let machine = Arc::new(Mutex::new(Machine {
            cpu,
            memory,
            idle_seconds: 0.0,
            counted_at: Instant::now(),
        }));
        let (scraped, name) = (machine.clone(), node.to_owned());
        let server = MockServer::start_async(None, move |_| {
            let page = scraped.lock().page(&name);
            async move {
                let mut response = respond(Reply::text(200, &page))?;
                let text = HeaderValue::from_static("text/plain; version=0.0.4");
                response.headers_mut().insert(CONTENT_TYPE, text);
                Ok(response)
            }
        });
        NodeExporter {
            node: node.into(),
            machine,
            server,
        }
    }

    pub fn set(&self, cpu: f64, memory: f64) {
        let mut machine = self.machine.lock();
        (machine.cpu, machine.memory) = (cpu, memory);
    }
}

pub struct Prometheus {
    pub process: Process,
    pub client: Client,
    _dir: TempDir,
    _port: Port,
}

impl Prometheus {
    /// Scrapes each exporter every second, as the instance `<node>:9100`. With `tls`, it serves
    /// HTTPS under that control plane's certificate.
    pub fn start(exporters: &[&NodeExporter], tls: Option<&ControlPlane>) -> Prometheus {
        let (dir, port) = (tempfile::tempdir().expect("a folder"), Port::claim());
        let target = |exporter: &&NodeExporter| {
            let address = exporter.server.url().replace("http://", "");
            json!({"targets": [address], "labels": {"instance": format!("{}:9100", exporter.node)}})
        };
        let targets: Vec<_> = exporters.iter().map(target).collect();
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "node", "static_configs": targets}],
        });
        let (mut web, mut client) = (
            json!({}),
            Client::new(&format!("http://{}", port.address())),
        );
        if let Some(plane) = tls {
            let (certificate, key) = (plane.certificate(), plane.dir().join(CERTIFICATE_KEY));
            web["tls_server_config"] = json!({"cert_file": certificate, "key_file": key});
            let roots = fs::read(certificate).expect("the certificate");
            client = Client::trusting(&format!("https://{}", port.address()), &roots);
        }
        for (name, content) in [("config.yml", config), ("web.yml", web)] {
            fs::write(dir.path().join(name), content.to_string()).expect("writing a config");
        }
        let mut command = Command::new(programs::prometheus());
        command
            .args([
                "--config.file=config.yml",
                "--web.config.file=web.yml",
                "--storage.tsdb.path=data",
            ])
            .arg(format!("--web.listen-address={}", port.address()))
            .current_dir(&dir);
        let mut process = Process::spawn(command);
        process.wait_until(|| client.status("/-/ready") == Some(200));
        Prometheus {
            process,
            client,
            _dir: dir,
            _port: port,
        }
    }
}
