//! The `autoenc` command.

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has started yet.
    unsafe { autoenc::cli::main(std::env::args_os()) }.into()
}
