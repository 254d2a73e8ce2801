//! What an export returns when memory is short and its signature has no error. None of these can be
//! mistaken for an empty heap, and none allocates.

macro_rules! cause {
    () => {
        "not enough memory is left for this export"
    };
}

pub const CAUSE: &str = cause!();
pub const JSON: &str = concat!("{\"error\":\"", cause!(), "\"}\n");
/// For folded stacks and for Prometheus.
pub const COMMENT: &str = concat!("# ", cause!(), "\n");

/// A pprof profile: field 6 has the strings "" and the cause, and field 13 makes that a comment.
const MESSAGE: [&[u8]; 3] = [
    &[6 << 3 | 2, 0, 6 << 3 | 2, CAUSE.len() as u8],
    CAUSE.as_bytes(),
    &[13 << 3, 1],
];
const MESSAGE_BYTES: u8 = CAUSE.len() as u8 + 6;

/// A gzipped profile with only a comment. It is not compressed, as a compressor allocates 300 kB.
pub fn profile() -> [u8; MESSAGE_BYTES as usize + 23] {
    let mut checksum = flate2::Crc::new();
    MESSAGE.iter().for_each(|part| checksum.update(part));
    let parts: [&[u8]; _] = [
        &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff],
        &[1, MESSAGE_BYTES, 0, !MESSAGE_BYTES, 0xff],
        MESSAGE[0],
        MESSAGE[1],
        MESSAGE[2],
        &checksum.sum().to_le_bytes(),
        &[MESSAGE_BYTES, 0, 0, 0],
    ];
    let mut bytes = parts.into_iter().flatten();
    std::array::from_fn(|_| bytes.next().map_or(0, |byte| *byte))
}
