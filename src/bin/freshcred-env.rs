fn main() -> std::process::ExitCode {
    freshcred_cli::commands::env_main()
}
