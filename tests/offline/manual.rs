//! The manual's commands and links. Every `console` block needs no cluster, and is run as it stands.
//! `UPDATE_MANUAL=1` writes the real output into the pages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{Client, Port, Process};

use crate::support::BINARY;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FROM_SOURCE: &str = "cargo run -q --";

fn pages() -> Vec<PathBuf> {
    let (mut pages, mut folders) = (
        vec![Path::new(ROOT).join("README.md")],
        vec![Path::new(ROOT).join("docs")],
    );
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

/// A reader's terminal, in a folder that has the examples, and with no cluster in reach.
struct Terminal {
    folder: tempfile::TempDir,
    port: Port,
    server: Option<Process>,
}

impl Terminal {
    fn new() -> Terminal {
        let folder = tempfile::tempdir().unwrap();
        for name in ["examples", "deploy"] {
            std::os::unix::fs::symlink(Path::new(ROOT).join(name), folder.path().join(name))
                .unwrap();
        }
        Terminal {
            folder,
            port: Port::claim(),
            server: None,
        }
    }

    /// What it prints. A server is left running, on a free port in the place of 8888.
    fn run(&mut self, line: &str) -> String {
        let address = self.port.address().to_string();
        let line = line
            .replace(FROM_SOURCE, "nodesift")
            .replace("localhost:8888", &address);
        let programs = Path::new(BINARY).parent().unwrap().display();
        let mut shell = Command::new("sh");
        shell
            .current_dir(&self.folder)
            .env_clear()
            .env("HOME", self.folder.path());
        shell
            .env(
                "PATH",
                format!("{programs}:{}", std::env::var("PATH").unwrap()),
            )
            .arg("-c");
        if !line.starts_with("nodesift serve ") {
            let output = shell.arg(format!("exec 2>&1; {line}")).output().unwrap();
            return String::from_utf8(output.stdout).unwrap();
        }
        shell.arg(format!("exec {line} --listen {address}"));
        let (mut server, client) = (
            Process::spawn(shell),
            Client::new(&format!("http://{address}")),
        );
        server.wait_until(|| client.status("/readyz") == Some(200));
        self.server = Some(server);
        String::new()
    }

    /// The block with the real output under each of its commands.
    fn replay(&mut self, block: &str) -> String {
        let (mut lines, mut replayed) = (block.lines(), String::new());
        assert!(block.starts_with("$ "), "no command in {block}");
        while let Some(line) = lines.next() {
            let Some(mut command) = line.strip_prefix("$ ").map(str::to_owned) else {
                continue;
            };
            while command.ends_with('\\') {
                command = format!("{command}\n{}", lines.next().unwrap());
            }
            replayed += format!("$ {command}\n{}", self.run(&command)).trim_end();
            replayed.push('\n');
        }
        replayed
    }
}

#[test]
fn every_command_that_needs_no_cluster_prints_what_is_shown() {
    let mut count = 0;
    for page in pages() {
        let (text, mut terminal) = (fs::read_to_string(&page).unwrap(), Terminal::new());
        let mut parts: Vec<_> = text.split("```").map(str::to_owned).collect();
        for part in parts.iter_mut().skip(1).step_by(2) {
            if let Some(block) = part.strip_prefix("console\n") {
                let real = terminal.replay(block);
                assert!(
                    real == block || std::env::var_os("UPDATE_MANUAL").is_some(),
                    "{} should show:\n{real}",
                    page.display()
                );
                (*part, count) = (format!("console\n{real}"), count + 1);
            }
        }
        if parts.join("```") != text {
            fs::write(&page, parts.join("```")).unwrap();
        }
        let is_untested = |line: &&str| {
            line.starts_with("    ")
                && line.contains("--snapshot examples/")
                && !line.starts_with("    --")
        };
        assert_eq!(
            text.lines().find(is_untested),
            None,
            "put it in a console block"
        );
    }
    assert!(count >= 10, "only {count} blocks were run");
}

/// As GitHub makes them of headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter_map(|line| {
        line.strip_prefix('#')?
            .trim_start_matches('#')
            .strip_prefix(' ')
    });
    let anchor = |heading: &str| {
        heading
            .replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "")
            .replace(' ', "-")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let (mut broken, mut linked) = (Vec::new(), Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            match target.canonicalize() {
                Ok(target)
                    if anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor) =>
                {
                    linked.push(target)
                }
                _ => broken.push(format!("{}: {link}", page.display())),
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    for page in &pages()[1..] {
        assert!(
            linked.contains(&page.canonicalize().unwrap()),
            "nothing links to {}",
            page.display()
        );
    }
}
