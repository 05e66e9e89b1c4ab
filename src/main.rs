fn main() -> std::process::ExitCode {
    cloudhold::main()
}
