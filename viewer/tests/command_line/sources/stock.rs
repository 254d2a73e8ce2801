#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

#[heaplens::test(max_peak = "1 kB")]
fn bad_peak() {
    std::hint::black_box(vec![1u8; 5000]);
}

#[test]
fn plain() {}
