//! The values that stand for a block.

use std::any::type_name;
use std::ptr::NonNull;

/// What a marked allocator returns, and a marked deallocator takes.
///
/// Implement it for a guard of your own:
///
/// ```
/// # use with_tracker as _;
/// struct Lease {
///     buffer: Vec<u8>,
/// }
///
/// impl heaplens::HeapBlock for Lease {
///     fn extent(&self) -> Option<(*const u8, usize)> {
///         self.buffer.extent()
///     }
/// }
///
/// impl Drop for Lease {
///     #[heaplens::deallocator(heap = "buffers")]
///     fn drop(&mut self) {
///         POOL.lock().unwrap().push(std::mem::take(&mut self.buffer));
///     }
/// }
///
/// static POOL: std::sync::Mutex<Vec<Vec<u8>>> = std::sync::Mutex::new(Vec::new());
///
/// drop(Lease { buffer: Vec::with_capacity(4096) });
/// assert_eq!(heaplens::snapshot().heaps().next().unwrap().cached_bytes(), 4096);
/// ```
#[diagnostic::on_unimplemented(
    message = "heaplens cannot tell which block a `{Self}` stands for",
    note = "implement `heaplens::HeapBlock` for it, or mark the block by hand with `heaplens::Heap`"
)]
pub trait HeapBlock {
    /// The address and the size in bytes of the block, or `None` if there is none. A collection
    /// counts with its capacity.
    ///
    /// ```
    /// use heaplens::HeapBlock;
    ///
    /// let numbers = Vec::<u32>::with_capacity(10);
    /// assert_eq!(numbers.extent(), Some((numbers.as_ptr().cast(), 40)));
    /// ```
    fn extent(&self) -> Option<(*const u8, usize)>;

    /// The type that reports show, or empty.
    #[doc(hidden)]
    #[inline(always)]
    fn shown_type() -> &'static str {
        type_name::<Self>()
    }

    /// Whether a value that no heap handed out can be given to one.
    #[doc(hidden)]
    #[inline(always)]
    fn owns_memory() -> bool {
        true
    }
}

impl<T> HeapBlock for Vec<T> {
    #[inline(always)]
    fn extent(&self) -> Option<(*const u8, usize)> {
        Some((
            self.as_ptr() as *const u8,
            self.capacity() * const { size_of::<T>() },
        ))
    }
}

impl HeapBlock for String {
    #[inline(always)]
    fn extent(&self) -> Option<(*const u8, usize)> {
        Some((self.as_ptr(), self.capacity()))
    }
}

impl<T: ?Sized> HeapBlock for Box<T> {
    #[inline(always)]
    fn extent(&self) -> Option<(*const u8, usize)> {
        Some((&raw const **self as *const u8, size_of_val(&**self)))
    }
}

/// For the types that point to a block and do not own it.
macro_rules! pointers {
    ($(<T $(: ?$sized:ident)?> $pointer:ty => $pointee:ty, |$this:ident| $address:expr, $size:expr;)*) => {$(
        impl<T $(: ?$sized)?> HeapBlock for $pointer {
            #[inline(always)]
            fn extent(&self) -> Option<(*const u8, usize)> {
                let $this = self;
                let address = $address as *const u8;
                if address.is_null() { None } else { Some((address, $size)) }
            }

            #[inline(always)]
            fn shown_type() -> &'static str {
                type_name::<$pointee>()
            }

            #[inline(always)]
            fn owns_memory() -> bool {
                false
            }
        }
    )*};
}

pointers! {
    <T: ?Sized> &T => T, |ptr| &raw const **ptr, size_of_val(&**ptr);
    <T: ?Sized> &mut T => T, |ptr| &raw const **ptr, size_of_val(&**ptr);
    <T> NonNull<T> => T, |ptr| ptr.as_ptr(), size_of::<T>();
    <T> *mut T => T, |ptr| *ptr, size_of::<T>();
    <T> *const T => T, |ptr| *ptr, size_of::<T>();
    <T> NonNull<[T]> => [T], |ptr| ptr.as_ptr(), ptr.len().saturating_mul(size_of::<T>());
    <T> *mut [T] => [T], |ptr| *ptr, ptr.len().saturating_mul(size_of::<T>());
    <T> *const [T] => [T], |ptr| *ptr, ptr.len().saturating_mul(size_of::<T>());
}

impl<B: HeapBlock> HeapBlock for Option<B> {
    #[inline(always)]
    fn extent(&self) -> Option<(*const u8, usize)> {
        self.as_ref()?.extent()
    }

    #[inline(always)]
    fn shown_type() -> &'static str {
        B::shown_type()
    }

    #[inline(always)]
    fn owns_memory() -> bool {
        B::owns_memory()
    }
}

impl<B: HeapBlock, E> HeapBlock for Result<B, E> {
    #[inline(always)]
    fn extent(&self) -> Option<(*const u8, usize)> {
        self.as_ref().ok()?.extent()
    }

    #[inline(always)]
    fn shown_type() -> &'static str {
        B::shown_type()
    }

    #[inline(always)]
    fn owns_memory() -> bool {
        B::owns_memory()
    }
}
