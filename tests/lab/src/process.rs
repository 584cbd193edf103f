//! A child process with a log.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::wait::wait_for;

const LOG_LINES_SHOWN: usize = 30;
/// The unit of the times in `/proc`, fixed by Linux's ABI.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// A program that runs until this is dropped.
pub struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(mut command: Command) -> Process {
        let log = tempfile::Builder::new()
            .append(true)
            .tempfile()
            .expect("a log file");
        let output = || log.as_file().try_clone().expect("a handle on the log");
        command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output());
        let child = start(&mut command);
        Process {
            command,
            child,
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for `ready`, and fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> bool) {
        let program = self.command.get_program().display().to_string();
        wait_for(&format!("{program} to start"), || {
            let status = self.exit_status();
            assert!(status.is_none(), "{program} ended: {status:?}");
            ready()
        });
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        // Both fail only for a process that has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills the process if it still runs, and starts it again. The log goes on.
    pub fn restart(&mut self) {
        self.kill();
        self.child = start(&mut self.command);
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        let pid = self.id().to_string();
        run(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &pid]));
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the state of a child")
    }

    /// Standard output and error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_path(&self) -> &Path {
        self.log.path()
    }

    /// User plus system time since the last start. Linux only.
    pub fn cpu_time(&self) -> Duration {
        let stat = self.proc_file("stat");
        let (_, after_name) = stat.rsplit_once(')').expect("a name in /proc's stat");
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        TICK * user_and_system
            .map(|t| t.parse::<u32>().expect("ticks"))
            .sum()
    }

    /// The highest resident size so far, in bytes. Linux only.
    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    /// The resident size now, in bytes. Linux only.
    pub fn memory(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    fn status_bytes(&self, field: &str) -> u64 {
        let status = self.proc_file("status");
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let kibibytes = value.and_then(|v| v.split_whitespace().next()?.parse::<u64>().ok());
        kibibytes.expect("a size in /proc's status") * 1024
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).expect("a running process")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "---- end of the log of {}",
                self.command.get_program().display()
            );
            for line in log
                .lines()
                .skip(log.lines().count().saturating_sub(LOG_LINES_SHOWN))
            {
                eprintln!("{line:.400}");
            }
        }
    }
}

fn start(command: &mut Command) -> Child {
    command
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{errors}",
        output.status
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
