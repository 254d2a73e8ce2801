//! A test is responsible for what a pool has handed out to it, and not for the pool's cache.

use std::hint::black_box;
use std::mem;
use std::sync::Mutex;

use crate::support::{lose, must_fail};

static POOL: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

#[heaplens::allocator(heap = "buffers")]
fn take() -> Vec<u8> {
    let cached = POOL.lock().unwrap().pop();
    cached.unwrap_or_else(|| Vec::with_capacity(3000))
}

#[heaplens::deallocator(heap = "buffers")]
fn give(buffer: Vec<u8>) {
    POOL.lock().unwrap().push(buffer);
}

#[heaplens::test(strict, heap = "buffers")]
fn filling_a_pool_passes_even_strictly() {
    let buffers = [take(), take(), take()];
    buffers.into_iter().for_each(give);
}

#[heaplens::test(heap = "buffers")]
fn a_loss_in_another_heap_passes_a_test_of_one() {
    give(take());
    lose(10);
}

#[heaplens::test]
fn what_an_arena_still_has_is_not_lost() {
    static ARENA: Mutex<Option<bumpalo::Bump>> = Mutex::new(None);
    #[heaplens::allocator(heap = "arena")]
    fn put<'a>(arena: &'a bumpalo::Bump, text: &str) -> &'a str {
        arena.alloc_str(text)
    }
    let mut arena = ARENA.lock().unwrap();
    for _ in 0..1000 {
        put(arena.get_or_insert_default(), "interned for good");
    }
}

must_fail! {
    ["leak: 3,000 B lost", "Vec<u8>", "a_buffer_that_is_never_returned::planted"],
    #[heaplens::test]
    fn a_buffer_that_is_never_returned() {
        give(take());
        mem::forget(black_box(take()));
    }
}

must_fail! {
    ["leak: 3,000 B lost"],
    #[heaplens::test(repeat, heap = "buffers")]
    fn a_leak_in_the_chosen_heap() {
        mem::forget(black_box(take()));
    }
}

must_fail! {
    ["no heap named \"bufers\" has been used", "\"buffers\""],
    #[heaplens::test(heap = "bufers")]
    fn a_misspelt_heap() {
        give(take());
    }
}
