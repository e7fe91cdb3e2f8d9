fn main() -> std::process::ExitCode {
    freshcred_cli::consumers::vault::helper::main()
}
