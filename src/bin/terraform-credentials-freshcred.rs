fn main() -> std::process::ExitCode {
    freshcred_cli::consumers::terraform::helper::main()
}
