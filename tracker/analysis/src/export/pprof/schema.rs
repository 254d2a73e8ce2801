//! The parts of pprof's `profile.proto` that a heap profile uses. Text is an index into `strings`.

use crate::model::protobuf::messages;

messages! {
    pub struct Profile {
        sample_types: Vec<ValueType> = 1,
        samples: Vec<Sample> = 2,
        mappings: Vec<Mapping> = 3,
        locations: Vec<Location> = 4,
        functions: Vec<Function> = 5,
        strings: Vec<String> = 6,
        unix_nanos: i64 = 9,
        period_type: Option<ValueType> = 11,
        period: i64 = 12,
        comments: Vec<i64> = 13,
        default_sample_type: i64 = 14,
    }

    pub struct ValueType {
        name: i64 = 1,
        unit: i64 = 2,
    }

    pub struct Sample {
        /// The leaf first.
        locations: Vec<u64> = 1,
        values: Vec<i64> = 2,
        labels: Vec<Label> = 3,
    }

    pub struct Label {
        key: i64 = 1,
        text: i64 = 2,
    }

    pub struct Mapping {
        id: u64 = 1,
        start: u64 = 2,
        limit: u64 = 3,
        file: i64 = 5,
        build_id: i64 = 6,
        has_functions: bool = 7,
        has_files: bool = 8,
        has_lines: bool = 9,
        has_inlined_calls: bool = 10,
    }

    pub struct Location {
        id: u64 = 1,
        mapping: u64 = 2,
        address: u64 = 3,
        /// Inlined calls, the caller last.
        lines: Vec<Line> = 4,
    }

    pub struct Line {
        function: u64 = 1,
        line: i64 = 2,
    }

    /// It has no `system_name`: were that equal to the name, pprof would take the name for C++ and cut
    /// out all that is between `<` and `>`.
    pub struct Function {
        id: u64 = 1,
        name: i64 = 2,
        file: i64 = 4,
    }
}
