//! Compares every type of field with `prost`.

use proptest::prelude::*;
use prost::Message as _;

use super::{Fixed, messages};

messages! {
    struct Ours {
        flag: bool = 1,
        small: u32 = 2,
        large: u64 = 3,
        signed: i64 = 4,
        fixed_small: u32 = 5 as Fixed,
        fixed_large: u64 = 6 as Fixed,
        maybe_small: Option<u32> = 7,
        maybe_large: Option<u64> = 8,
        smalls: Vec<u32> = 9,
        larges: Vec<u64> = 10,
        steps: Vec<i32> = 11,
        signeds: Vec<i64> = 12,
        bytes: Vec<u8> = 13,
        text: String = 14,
        texts: Vec<String> = 15,
        row: Option<OurRow> = 16,
        rows: Vec<OurRow> = 17,
    }

    struct OurRow {
        id: u64 = 1,
        values: Vec<u32> = 2,
    }
}

#[derive(Clone, PartialEq, prost::Message)]
struct Theirs {
    #[prost(bool, tag = "1")]
    flag: bool,
    #[prost(uint32)]
    small: u32,
    #[prost(uint64)]
    large: u64,
    #[prost(int64)]
    signed: i64,
    #[prost(fixed32)]
    fixed_small: u32,
    #[prost(fixed64)]
    fixed_large: u64,
    #[prost(uint32, optional)]
    maybe_small: Option<u32>,
    #[prost(uint64, optional)]
    maybe_large: Option<u64>,
    #[prost(uint32, repeated)]
    smalls: Vec<u32>,
    #[prost(uint64, repeated)]
    larges: Vec<u64>,
    #[prost(sint32, repeated)]
    steps: Vec<i32>,
    #[prost(int64, repeated)]
    signeds: Vec<i64>,
    #[prost(bytes = "vec")]
    bytes: Vec<u8>,
    #[prost(string)]
    text: String,
    #[prost(string, repeated)]
    texts: Vec<String>,
    #[prost(message, optional)]
    row: Option<TheirRow>,
    #[prost(message, repeated)]
    rows: Vec<TheirRow>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct TheirRow {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint32, repeated)]
    values: Vec<u32>,
}

/// Of every length, and often 0.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..80u32).prop_map(|(bits, shift)| bits.checked_shr(shift).unwrap_or(0))
}

prop_compose! {
    fn message()(
        one in prop::array::uniform8(number()),
        many in prop::collection::vec(number(), 0..40),
        texts in prop::collection::vec("[aé]{0,2}", 0..3),
        (has_numbers, has_row, row_count) in (any::<bool>(), any::<bool>(), 0..3usize),
    ) -> Theirs {
        let smalls: Vec<_> = many.iter().map(|&number| number as u32).collect();
        let row = TheirRow { id: one[0], values: smalls.clone() };
        Theirs {
            flag: one[1] != 0,
            small: one[2] as u32,
            large: one[3],
            signed: (one[4] as i64).wrapping_neg(),
            fixed_small: one[5] as u32,
            fixed_large: one[6],
            maybe_small: has_numbers.then_some(one[7] as u32),
            maybe_large: has_numbers.then_some(one[7]),
            steps: many.iter().map(|&number| number as i32).collect(),
            signeds: many.iter().map(|&number| !number as i64).collect(),
            bytes: many.iter().map(|&number| number as u8).collect(),
            smalls,
            larges: many,
            text: texts.concat(),
            texts,
            rows: vec![row.clone(); row_count],
            row: has_row.then_some(row),
        }
    }
}

/// Fails unless both read the same values, and write them as the same bytes.
fn compare(ours: &Ours, theirs: &Theirs) {
    let spelled = format!("{theirs:?}").replace("Their", "Our");
    assert_eq!(format!("{ours:?}"), spelled);
    assert_eq!(ours.encode_to_vec(), theirs.encode_to_vec());
}

proptest! {
    #![proptest_config(heaplens_simulation::repeatable(256, 1))]

    #[test]
    fn a_message_reads_and_writes_as_with_prost(theirs in message()) {
        compare(&Ours::decode(&theirs.encode_to_vec()).unwrap(), &theirs);
    }

    #[test]
    fn two_messages_merge_as_with_prost(first in message(), second in message()) {
        let both = [first.encode_to_vec(), second.encode_to_vec()].concat();
        compare(&Ours::decode(&both).unwrap(), &Theirs::decode(&*both).unwrap());
    }

    #[test]
    fn a_damaged_message_is_refused_or_reads_as_with_prost(
        theirs in message(),
        at: prop::sample::Index,
        byte: u8,
    ) {
        let mut bytes = [&[8, 1], &*theirs.encode_to_vec()].concat();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(ours) = Ours::decode(&bytes) {
            compare(&ours, &Theirs::decode(&*bytes).unwrap());
        }
    }
}

#[test]
fn unknown_fields_are_skipped_and_numbers_need_not_be_packed() {
    let unknown = b"\x18\x81\x01\x21abcdefgh\x2a\x02ab\x35abcd";
    let row = OurRow::decode(&[b"\x10\x07", &unknown[..], b"\x12\x02\x08\x09"].concat()).unwrap();
    assert_eq!((row.id, row.values), (0, vec![7, 8, 9]));
}

#[test]
fn what_is_malformed_is_refused() {
    for (fault, bytes) in [
        ("tag 0", &b"\x00\x01"[..]),
        ("a key of 33 bits", b"\x88\x80\x80\x80\x10\x01"),
        ("a group", b"\xf3\x01\xf4\x01"),
        ("a cut varint", b"\x18\x80"),
        ("65 bits", b"\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"),
        ("a cut fixed number", b"\x2dabc"),
        ("a length past the end", b"\x6a\xff\xff\xff\xff\x7fa"),
        ("a cut packed number", b"\x4a\x01\x80"),
        ("bytes for a number", b"\x12\x01a"),
        ("a number for a message", b"\x80\x01\x01"),
        ("text that is not UTF-8", b"\x72\x01\xff"),
    ] {
        assert_eq!(Ours::decode(bytes), Err(Malformed), "{fault}");
    }
}
