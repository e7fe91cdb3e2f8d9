fn main() -> std::process::ExitCode {
    freshcred_cli::consumers::git::helper::main()
}
