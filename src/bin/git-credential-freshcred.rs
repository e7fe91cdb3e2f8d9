fn main() -> std::process::ExitCode {
    freshcred_cli::programs::git()
}
