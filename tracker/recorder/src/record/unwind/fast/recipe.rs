//! How to get from a frame to its caller's, whichever tables say so.

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
#[allow(dead_code)] // Each source of recipes gives only some.
pub enum Kind {
    /// There is no frame: the return address was 0. Zeroed memory is this recipe.
    NoFrame = 0,
    /// The frame ends `size` bytes above the stack pointer, and holds both saved values.
    FromStackPointer,
    /// It ends `size` bytes above the frame pointer.
    FromFramePointer,
    /// The frame has no caller.
    Outermost,
    /// It has callers, but no safe way to them: generated code, or a signal's interruption.
    Unknown,
    /// It takes a full unwinder.
    Complex,
}

/// Where a frame ends, and where it saves the registers of its caller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recipe {
    pub kind: Kind,
    pub size: u32,
    /// How far below the frame's end the return address is saved.
    pub return_address_depth: u16,
    /// The same for the caller's frame pointer; 0 if it is still in its register.
    pub frame_pointer_depth: u16,
}

impl Recipe {
    pub const UNKNOWN: Self = Self::only(Kind::Unknown);
    #[allow(dead_code)] // Frame pointers never need it.
    pub const COMPLEX: Self = Self::only(Kind::Complex);

    /// How far below the frame's end it reads.
    #[inline(always)]
    pub fn reach(&self) -> usize {
        let (a, b) = (self.return_address_depth, self.frame_pointer_depth);
        (if a > b { a } else { b }) as usize
    }

    pub const fn only(kind: Kind) -> Self {
        Self {
            kind,
            size: 0,
            return_address_depth: 0,
            frame_pointer_depth: 0,
        }
    }
}
