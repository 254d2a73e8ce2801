//! Finds the call frame instructions for an address in a loaded module's `.eh_frame`.
//!
//! gimli does this too, and is the tests' oracle. But unoptimised it needs more stack than a
//! signal handler or a small thread has left.

use std::ops::Range;

/// Reads mapped memory up to `end`. Past it, every read gives 0 and `has_failed` is set.
#[derive(Clone, Copy)]
pub struct Reader {
    at: usize,
    end: usize,
    pub has_failed: bool,
}

const ENCODING_OMITTED: u8 = 0xff;
/// Signed four-byte offsets from the start of `.eh_frame_hdr`: what every linker writes.
const ENCODING_OF_TABLE: u8 = 0x3b;

impl Reader {
    /// # Safety
    /// What is read of `at..end` is mapped for as long as the reader is used.
    unsafe fn new(at: usize, end: usize) -> Self {
        Self {
            at,
            end,
            has_failed: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.at >= self.end
    }

    pub fn byte(&mut self) -> u8 {
        if self.at >= self.end {
            self.has_failed = true;
            return 0;
        }
        self.at += 1;
        // SAFETY: the byte is below `end`, and `new` requires that range to be mapped.
        unsafe { *((self.at - 1) as *const u8) }
    }

    /// A little-endian integer.
    pub fn unsigned(&mut self, bytes: u32) -> u64 {
        let (mut value, mut shift) = (0, 0);
        while shift < bytes * 8 {
            value |= (self.byte() as u64) << shift;
            shift += 8;
        }
        value
    }

    /// An LEB128 number, and how many bits it had.
    fn leb(&mut self) -> (u64, u32) {
        let (mut value, mut bits) = (0, 0);
        while bits < 64 {
            let byte = self.byte();
            value |= ((byte & 0x7f) as u64) << bits;
            bits += 7;
            if byte < 0x80 {
                return (value, bits);
            }
        }
        self.has_failed = true;
        (0, 7)
    }

    pub fn uleb(&mut self) -> u64 {
        self.leb().0
    }

    pub fn sleb(&mut self) -> i64 {
        let (value, bits) = self.leb();
        let unused = 64u32.saturating_sub(bits);
        (value << unused) as i64 >> unused
    }

    /// Skips a length and that many bytes, and returns a reader of them.
    pub fn block(&mut self) -> Self {
        let length = self.uleb() as usize;
        self.split_off(length)
    }

    fn split_off(&mut self, length: usize) -> Self {
        let start = self.at;
        self.has_failed |= length > self.end.saturating_sub(start);
        self.at = start.saturating_add(length).min(self.end);
        Self {
            at: start,
            end: self.at,
            has_failed: self.has_failed,
        }
    }

    /// An address in one of the `DW_EH_PE` encodings, absolute or relative to its own place.
    pub fn pointer(&mut self, encoding: u8) -> usize {
        let place = self.at;
        let value = match encoding & 0x0f {
            0x00 | 0x04 | 0x0c => self.unsigned(8),
            0x01 => self.uleb(),
            0x02 => self.unsigned(2),
            0x03 => self.unsigned(4),
            0x09 => self.sleb() as u64,
            0x0a => self.unsigned(2) as i16 as u64,
            0x0b => self.unsigned(4) as i32 as u64,
            _ => {
                self.has_failed = true;
                0
            }
        };
        self.has_failed |= encoding & 0x70 > 0x10;
        (value as usize).wrapping_add(if encoding & 0x70 == 0x10 { place } else { 0 })
    }

    /// The body of the CIE or FDE that starts here.
    fn entry(mut self) -> Self {
        let length = self.unsigned(4) as usize;
        self.has_failed |= length == 0xffff_ffff;
        self.split_off(length)
    }
}

/// What is known of one function: its FDE, and the CIE that it shares with others.
pub struct Function {
    pub start: usize,
    pub common_instructions: Reader,
    pub instructions: Reader,
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_address_register: u64,
    pub pointer_encoding: u8,
    pub is_signal_trampoline: bool,
}

pub enum Missing {
    /// The tables do not cover the address.
    NoEntry,
    /// They are in a form that this reader does not know.
    Unsupported,
}

/// # Safety
/// `header` is the `.eh_frame_hdr` of the module at `span`, which stays loaded while the result
/// is used.
pub unsafe fn function_at(
    address: usize,
    header: usize,
    span: &Range<usize>,
) -> Result<Function, Missing> {
    // SAFETY: the linker's tables point only at each other; the span bounds a damaged one.
    let reader_at =
        |at: usize| unsafe { Reader::new(at, if at < span.start { 0 } else { span.end }) };
    let mut index = reader_at(header);
    let [version, frame_encoding, count_encoding, table_encoding] =
        (index.unsigned(4) as u32).to_le_bytes();
    if version != 1 || count_encoding == ENCODING_OMITTED || table_encoding != ENCODING_OF_TABLE {
        return Err(Missing::Unsupported);
    }
    index.pointer(frame_encoding);
    let count = index.pointer(count_encoding);
    let table = index.split_off(count.saturating_mul(8));
    if table.has_failed || !table.at.is_multiple_of(4) {
        return Err(Missing::Unsupported);
    }
    // SAFETY: the rows are aligned, and inside the table.
    let cell = |row: usize, column: usize| unsafe {
        header.wrapping_add(*((table.at + row * 8 + column * 4) as *const i32) as usize)
    };
    let (mut after, mut limit) = (0, count);
    while after < limit {
        let middle = (after + limit) / 2;
        if cell(middle, 0) <= address {
            after = middle + 1
        } else {
            limit = middle
        }
    }
    let row = after.checked_sub(1).ok_or(Missing::NoEntry)?;

    let mut fde = reader_at(cell(row, 1)).entry();
    let cie = fde.at.wrapping_sub(fde.unsigned(4) as usize);
    let (mut function, has_augmentation) = read_cie(reader_at(cie).entry())?;
    function.start = fde.pointer(function.pointer_encoding);
    let length = fde.pointer(function.pointer_encoding & 0x0f);
    if has_augmentation {
        fde.block();
    }
    function.instructions = fde;
    if fde.has_failed {
        return Err(Missing::Unsupported);
    }
    let is_covered = address.wrapping_sub(function.start) < length;
    is_covered.then_some(function).ok_or(Missing::NoEntry)
}

/// Also says whether its FDEs carry augmentation data.
fn read_cie(mut cie: Reader) -> Result<(Function, bool), Missing> {
    let (id, version) = (cie.unsigned(4), cie.byte());
    let mut letters = cie;
    while cie.byte() != 0 {}
    let (code_alignment, data_alignment) = (cie.uleb(), cie.sleb());
    let return_address_register = if version == 1 {
        cie.byte().into()
    } else {
        cie.uleb()
    };
    let (mut pointer_encoding, mut is_signal_trampoline) = (0, false);
    let first_letter = letters.byte();
    if first_letter == b'z' {
        let mut data = cie.block();
        loop {
            match letters.byte() {
                0 => break,
                b'R' => pointer_encoding = data.byte(),
                b'S' => is_signal_trampoline = true,
                b'L' => _ = data.byte(),
                b'P' => {
                    let encoding = data.byte();
                    data.pointer(encoding & 0x0f);
                }
                // Which key signs return addresses, and tagged frames.
                b'B' | b'G' => {}
                _ => return Err(Missing::Unsupported),
            }
        }
        cie.has_failed |= data.has_failed;
    }
    if id != 0 || !matches!(version, 1 | 3) || !matches!(first_letter, 0 | b'z') || cie.has_failed {
        return Err(Missing::Unsupported);
    }
    let function = Function {
        start: 0,
        common_instructions: cie,
        instructions: cie,
        code_alignment,
        data_alignment,
        return_address_register,
        pointer_encoding,
        is_signal_trampoline,
    };
    Ok((function, first_letter == b'z'))
}
