#[cfg(target_os = "linux")]
mod huge_pages;

/// A large job makes millions of small allocations on several threads (benchmark: `ranks`).
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    huge_pages::defer();
    ncclscope::run_command_line()
}
