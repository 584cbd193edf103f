//! Finding the control plane's programs, and installing them where they are missing.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ring::digest::{SHA256, digest};

use crate::process::run;

/// The release whose decisions nodesift matches.
pub const DEFAULT_KUBE_VERSION: &str = "1.34.3";
const ETCD_VERSION: &str = "3.6.5";
const PROMETHEUS_VERSION: &str = "2.34.0";
const KUBE_PROGRAMS: [&str; 4] = [
    "kube-apiserver",
    "kube-scheduler",
    "kube-controller-manager",
    "kubectl",
];

/// The path of etcd, kubectl or one of Kubernetes' servers.
///
/// It comes from `$KUBE_BIN` or `PATH`, else from the cache folder, where it is installed on first
/// use. `$KUBE_VERSION` goes straight to that version in the cache folder.
pub fn kube(program: &str) -> PathBuf {
    let asked = env::var("KUBE_VERSION")
        .ok()
        .filter(|version| !version.is_empty());
    if let (None, Some(found)) = (&asked, find(program)) {
        return found;
    }
    let version = asked
        .as_deref()
        .unwrap_or(DEFAULT_KUBE_VERSION)
        .trim_start_matches('v');
    installed(&format!("kube-{version}"), program, |prefix| {
        if find("micromamba").is_some() {
            let server = format!("kubernetes-server={version}");
            let client = format!("kubernetes-client={version}");
            conda_install(prefix, &[&server, &client, "etcd=3.4.16"]);
        } else {
            download_releases(&prefix.join("bin"), version);
        }
    })
}

/// The minor release of the Kubernetes that [`kube`] finds, such as 34.
pub fn kube_minor() -> u32 {
    let output = Command::new(kube("kube-scheduler"))
        .arg("--version")
        .output();
    let text = String::from_utf8(output.expect("kube-scheduler to run").stdout).expect("text");
    let minor = text.split('.').nth(1).and_then(|minor| minor.parse().ok());
    minor.unwrap_or_else(|| panic!("no version in {text:?}"))
}

/// The path of Prometheus, found or installed as [`kube`] does it.
pub fn prometheus() -> PathBuf {
    let name = format!("prometheus-{PROMETHEUS_VERSION}");
    let install = |prefix: &Path| {
        if find("micromamba").is_some() {
            return conda_install(prefix, &[&format!("prometheus={PROMETHEUS_VERSION}")]);
        }
        download_prometheus(prefix);
    };
    find("prometheus").unwrap_or_else(|| installed(&name, "prometheus", install))
}

fn download_prometheus(prefix: &Path) {
    let release =
        format!("https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS_VERSION}");
    let folder = format!("prometheus-{PROMETHEUS_VERSION}.linux-{}", release_arch());
    download_archived(
        &release,
        &folder,
        "sha256sums.txt",
        "prometheus",
        &prefix.join("bin"),
    );
}

/// The path of any other program: from `$KUBE_BIN` or `PATH`, else from this conda-forge package.
pub fn conda(program: &str, package: &str) -> PathBuf {
    find(program).unwrap_or_else(|| {
        installed(package, program, |prefix| {
            assert!(
                find("micromamba").is_some(),
                "put {program} or micromamba on PATH"
            );
            conda_install(prefix, &[package]);
        })
    })
}

pub(crate) fn cache_dir() -> PathBuf {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    base.unwrap_or_else(env::temp_dir).join("nodesift")
}

fn find(program: &str) -> Option<PathBuf> {
    let lists: Vec<_> = ["KUBE_BIN", "PATH"]
        .iter()
        .filter_map(env::var_os)
        .collect();
    let folders = lists.iter().flat_map(env::split_paths);
    folders
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

fn installed(folder: &str, program: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let cache = cache_dir();
    fs::create_dir_all(&cache).expect("a cache folder");
    let lock = File::create(cache.join("install.lock")).expect("a lock file");
    lock.lock().expect("the install lock");

    let prefix = cache.join(folder);
    // Written last, so that an interrupted install is done again.
    let complete = prefix.join("complete");
    if !complete.exists() {
        eprintln!("installing {program} into {}", prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix).expect("removing a partial install");
        }
        install(&prefix);
        File::create(complete).expect("marking the install complete");
    }
    let path = prefix.join("bin").join(program);
    assert!(
        path.is_file(),
        "{} does not hold {program}",
        prefix.display()
    );
    path
}

fn conda_install(prefix: &Path, packages: &[&str]) {
    run(Command::new("micromamba")
        .args([
            "create",
            "--yes",
            "--quiet",
            "--channel=conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .args(packages));
}

fn release_arch() -> &'static str {
    match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, arch) => panic!("no Kubernetes servers are released for {os}/{arch}: set KUBE_BIN"),
    }
}

fn download_releases(bin: &Path, version: &str) {
    let arch = release_arch();
    fs::create_dir_all(bin).expect("a folder for the programs");
    for program in KUBE_PROGRAMS {
        let url = format!("https://dl.k8s.io/release/v{version}/bin/linux/{arch}/{program}");
        let path = bin.join(program);
        download(&url, &format!("{url}.sha256"), &path);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).expect("an executable");
    }

    let release = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD_VERSION}");
    let name = format!("etcd-v{ETCD_VERSION}-linux-{arch}");
    download_archived(&release, &name, "SHA256SUMS", "etcd", bin);
}

/// Takes one program from a release's `<folder>.tar.gz`, whose checksum is in its file `sums`.
fn download_archived(release: &str, folder: &str, sums: &str, program: &str, bin: &Path) {
    fs::create_dir_all(bin).expect("a folder for the programs");
    let archive = bin.join("release.tar.gz");
    download(
        &format!("{release}/{folder}.tar.gz"),
        &format!("{release}/{sums}"),
        &archive,
    );
    run(Command::new("tar")
        .args(["--strip-components=1", "-xzf", "release.tar.gz"])
        .arg(format!("{folder}/{program}"))
        .current_dir(bin));
    fs::remove_file(archive).expect("removing the archive");
}

/// Saves `url` if its SHA-256 is the one at `sums_url`: a bare sum, or `sha256sum`'s output.
fn download(url: &str, sums_url: &str, to: &Path) {
    let curl = |url: &str| {
        let mut command = Command::new("curl");
        command.args([
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--retry",
            "3",
            url,
        ]);
        command
    };
    let sums = run(&mut curl(sums_url));
    let expected = sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next()?;
        words
            .next()
            .is_none_or(|file| url.ends_with(&format!("/{file}")))
            .then_some(sum)
    });
    let partial = to.with_extension("partial");
    run(curl(url).arg("--output").arg(&partial));
    let sum = digest(&SHA256, &fs::read(&partial).expect("the download"));
    let actual: String = sum
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    assert_eq!(Some(actual.as_str()), expected, "wrong checksum for {url}");
    fs::rename(partial, to).expect("keeping the download");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MockServer, Reply};

    const SUM_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    fn fetch(content: &'static str, sums: String) -> Vec<u8> {
        let server = MockServer::start(move |request| {
            Reply::text(
                200,
                if request.path == "/sums" {
                    &sums
                } else {
                    content
                },
            )
        });
        let dir = tempfile::tempdir().unwrap();
        let (url, to) = (server.url(), dir.path().join("tool"));
        download(&format!("{url}/tool"), &format!("{url}/sums"), &to);
        fs::read(to).unwrap()
    }

    #[test]
    fn a_download_is_checked_against_either_form_of_checksum() {
        assert_eq!(fetch("abc", SUM_OF_ABC.into()), b"abc");
        assert_eq!(
            fetch("abc", format!("00  other\n{SUM_OF_ABC}  tool\n")),
            b"abc"
        );
    }

    #[test]
    #[should_panic(expected = "wrong checksum")]
    fn a_changed_download_is_refused() {
        fetch("abd", SUM_OF_ABC.into());
    }
}
