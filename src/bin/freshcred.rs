fn main() -> std::process::ExitCode {
    freshcred_cli::commands::main()
}
