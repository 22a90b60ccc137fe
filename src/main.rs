/// With glibc's allocator, the index's many small records leave a third of the heap in holes.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    nsalloc::main()
}
