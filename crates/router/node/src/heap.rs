//! Sets glibc's allocator up for a node, whose memory is mostly batches of cells on their way.

use std::num::NonZeroUsize;
use std::thread::available_parallelism;

/// Call it before the node's threads start. `None` means one for each core.
pub fn tune_heap(threads: Option<NonZeroUsize>) {
    let threads = threads.or(available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    limit_arenas(threads.div_ceil(2));
    // Once it has freed a block this large, glibc stops handing the heap back to the kernel between
    // batches of cells, only to fault it in again.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(2 << 20)));
}

/// Otherwise each thread has an arena. A busy link's task moves from one thread to the next, and
/// leaves each arena as large as its queue once was.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "no safe crate wraps mallopt")]
fn limit_arenas(count: usize) {
    // SAFETY: it takes two integers, and changes only a setting.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, count.try_into().unwrap_or(libc::c_int::MAX)) };
}

#[cfg(not(target_env = "gnu"))]
fn limit_arenas(_: usize) {}
