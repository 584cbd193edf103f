//! Colour, progress, completions and the name that kubectl knows.

use lab::{node, pod};

use super::{Desk, Ran, objects};
use crate::support::BINARY;

const ESCAPE: char = '\u{1b}';

/// What a command shows in a terminal, which util-linux's `script` provides.
fn in_terminal(desk: &Desk, variables: &str, arguments: &str) -> String {
    let mut script = desk.command("script", "--quiet /dev/null --command");
    script.arg(format!("TERM=xterm {variables} '{BINARY}' {arguments}"));
    Ran::of(script.env("PATH", std::env::var_os("PATH").unwrap())).stdout
}

#[test]
fn colour_and_progress_show_on_a_terminal_only() {
    let desk = Desk::new(&objects![node("a")]);
    let piped = desk.apply("simulate", &objects![pod("p")]);
    assert!(!piped.stdout.contains(ESCAPE) && piped.stderr.is_empty());
    let arguments = "simulate --snapshot cluster.json -f input.json";
    let shown = in_terminal(&desk, "", arguments);
    assert!(
        shown.contains("\u{1b}[32mThe pod fits.") && shown.contains("Placing pods"),
        "{shown:?}"
    );
    let plain = in_terminal(&desk, "NO_COLOR=1", &format!("{arguments} 2>/dev/null"));
    assert_eq!(plain.replace('\r', ""), piped.stdout);
}

#[test]
fn names_cannot_drive_the_terminal() {
    let desk = Desk::new(&objects![node("a").taint("\u{1b}[2J", "", "NoSchedule")]);
    let text = desk.apply("explain", &objects![pod("p")]).stdout;
    assert!(text.contains("[2J") && !text.contains(ESCAPE), "{text:?}");
}

#[test]
fn it_works_under_the_name_of_a_kubectl_plugin() {
    let desk = Desk::new(&objects![node("a"), pod("p")]);
    let plugin = desk.path().join("kubectl-nodesift");
    std::os::unix::fs::symlink(BINARY, &plugin).unwrap();
    let run = |arguments| Ran::of(&mut desk.command(&plugin, arguments));
    assert_eq!(
        run("explain p --snapshot cluster.json -o json").json()["chosen"],
        "a"
    );
    assert!(
        run("explain --help")
            .stdout
            .contains("Usage: kubectl nodesift explain")
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let desk = Desk::new(&[]);
    desk.write("completions", desk.run("completions bash").stdout);
    let mut bash = desk.command("/bin/bash", "-c");
    bash.arg(". ./completions; COMP_WORDS=(nodesift simulate --dr); COMP_CWORD=2; _nodesift nodesift --dr simulate; echo $COMPREPLY");
    assert_eq!(Ran::of(&mut bash).stdout, "--drain\n");
    for shell in ["zsh", "fish", "powershell"] {
        assert!(
            desk.run(&format!("completions {shell}"))
                .stdout
                .contains("add-nodes")
        );
    }
}
