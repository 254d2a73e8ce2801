//! Fetching a local variable's value from its frame.

use gimli::{EvaluationResult, Location, Piece, Value};

use super::globals::MAX_VARIABLE_SIZE;
use super::pages::{Pages, Window};
use super::unwind::Frame;
use crate::debuginfo::typing::program::{Local, LocationExpr, Reader, Scope};

/// Stands for the parts that are optimised out. It is neither a pointer nor a possible length.
const MISSING: u8 = 0xff;

pub(super) struct Locator<'a> {
    frame: &'a Frame,
    frame_base: Option<u64>,
}

impl<'a> Locator<'a> {
    pub fn new(frame: &'a Frame, scope: &Scope, pages: &mut Pages) -> Self {
        let mut locator = Self {
            frame,
            frame_base: None,
        };
        let base = scope.frame_base;
        let pieces = base.and_then(|base| locator.evaluate(base, pages));
        locator.frame_base = pieces.and_then(|pieces| match pieces.first()?.location {
            Location::Register { register } => frame.register(register.0),
            Location::Address { address } => Some(address),
            _ => None,
        });
        locator
    }

    /// The value of a local that can hold a pointer, and its address in the window.
    pub fn value(&self, local: &Local, size: u64, pages: &mut Pages) -> Option<(Window, u64)> {
        let is_of_interest = (8..=MAX_VARIABLE_SIZE).contains(&size);
        let pieces = self.evaluate(local.location.filter(|_| is_of_interest)?, pages)?;
        if let [piece] = &pieces[..]
            && let (None, Location::Address { address }) = (piece.size_in_bits, piece.location)
        {
            let window = pages.window(address, size);
            return (!window.has_holes).then_some((window, address));
        }
        let mut bytes = Vec::new();
        for piece in pieces {
            let bits = piece.size_in_bits.unwrap_or(size * 8);
            if bits % 8 != 0 || piece.bit_offset.is_some() || bits / 8 > size {
                return None;
            }
            let end = bytes.len() + bits as usize / 8;
            let word = match piece.location {
                Location::Register { register } => self.frame.register(register.0),
                Location::Value { value } => value.to_u64(u64::MAX).ok(),
                Location::Address { address } => {
                    let window = pages.window(address, bits / 8);
                    bytes.extend_from_slice(window.bytes(address, bits / 8));
                    None
                }
                _ => None,
            };
            bytes.extend(word.iter().flat_map(|word| word.to_le_bytes()));
            bytes.resize(end, MISSING);
        }
        bytes.resize(size as usize, MISSING);
        Some((Window::of_bytes(&bytes), 0))
    }

    fn evaluate(&self, encoded: LocationExpr, pages: &mut Pages) -> Option<Vec<Piece<Reader>>> {
        let mut evaluation = encoded.0.evaluation(encoded.1);
        evaluation.set_max_iterations(1000);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresFrameBase => {
                    evaluation.resume_with_frame_base(self.frame_base?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(self.frame.top?)
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(self.frame.register(register.0)?)),
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let value = pages.window(address, 8).read(address, size.into());
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                _ => return None,
            };
        }
    }
}
