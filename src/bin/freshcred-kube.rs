fn main() -> std::process::ExitCode {
    freshcred_cli::consumers::kube::helper::main()
}
