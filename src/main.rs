fn main() -> std::process::ExitCode {
    ncclscope::run_command_line()
}
