fn main() -> std::process::ExitCode {
    nodesift::run()
}
