fn main() -> std::process::ExitCode {
    claw_gateway::main()
}
