fn main() -> std::process::ExitCode {
    freshcred_cli::consumers::docker::helper::main()
}
