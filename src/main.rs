/// A large job makes millions of small allocations on several threads (benchmark: `ranks`).
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ncclscope::run_command_line()
}
