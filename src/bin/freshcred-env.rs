fn main() -> std::process::ExitCode {
    freshcred_cli::main::<freshcred_cli::commands::FreshcredEnv>()
}
