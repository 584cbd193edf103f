/// Its huge pages and free lists cost a request fewer cache misses than the C library's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    nodesift::run()
}
