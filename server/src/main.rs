fn main() -> std::process::ExitCode {
    pols_server::run()
}
