fn main() -> std::process::ExitCode {
    nsalloc::main()
}
