//! What a sampled block stands for.
//!
//! Each byte is picked with the same chance, so a block of `size` bytes is recorded with the
//! probability `p = 1 - exp(-size / interval)`, and stands for `1 / p` such blocks.

/// The largest mean number of bytes between two picks.
pub const MAX_INTERVAL: u64 = 1 << 30;

/// The bytes and the blocks that a sampled block stands for. The blocks are rounded up or down by
/// `noise`, which is any number that differs from block to block, so that their sum has no bias.
pub fn estimate(size: u64, interval: u64, noise: u64) -> (u64, u64) {
    if size == 0 || interval == 0 {
        return (size, 1);
    }
    let blocks = -1.0 / (-(size as f64) / interval as f64).exp_m1();
    let bytes = ((size as f64 * blocks).round() as u64).max(size);
    (bytes, (blocks + unit_fraction(mix(noise))) as u64)
}

/// Scrambles a counter into a random number, as SplitMix64 does.
pub fn mix(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

/// At least 0, and less than 1.
pub fn unit_fraction(random: u64) -> f64 {
    (random >> 11) as f64 / (1u64 << 53) as f64
}
