//! What the targets share.

pub mod message;
pub mod small_snapshot;

use fastrand::Rng;

/// A number near `old`, a small one, or one at the edge of a type or a limit.
pub fn odd_number(old: u64, rng: &mut Rng) -> u64 {
    let power = [7, 16, 31, 32, 53, 61, 63, 64][rng.usize(..8)];
    match rng.u8(..6) {
        0 => old.wrapping_add(1),
        1 => old.wrapping_sub(1),
        2 => rng.u64(..8),
        3 => rng.u64(..=old.saturating_mul(2)),
        4 => rng.u64(..) >> rng.u8(..64),
        _ => ((1u128 << power) - rng.u128(..3)) as u64,
    }
}

/// Puts a mutator's result in libFuzzer's buffer, unless it is too long. Returns the new size.
pub fn replace(data: &mut [u8], size: usize, most: usize, new: &[u8]) -> usize {
    if new.len() > most {
        return size;
    }
    data[..new.len()].copy_from_slice(new);
    new.len()
}

/// Messages go to terminals, so input must not get control characters into one.
pub fn assert_printable(message: &str) {
    assert!(
        !message.is_empty() && !message.contains(char::is_control),
        "{message:?}"
    );
}
