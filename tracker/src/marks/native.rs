//! The macro that replaces `malloc`.

/// Also records what C and C++ code takes from `malloc`, in the heap `native`.
///
/// Write it once in the program, beside the [`Tracker`](crate::Tracker). It defines `malloc` and the
/// related functions in the executable, so it sees static, shared and `dlopen`ed libraries alike. It cannot be
/// combined with a sanitizer, nor with anything else that replaces `malloc`.
///
/// It works on Linux with glibc, linked dynamically. Elsewhere it defines nothing, and
/// [`Snapshot::tracks_native`](crate::Snapshot::tracks_native) is false.
///
/// ```standalone_crate
/// #[global_allocator]
/// static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
///
/// heaplens::track_native!();
///
/// unsafe extern "C" {
///     safe fn malloc(size: usize) -> *mut std::ffi::c_void;
/// }
///
/// fn main() {
///     let before = heaplens::snapshot();
///     std::hint::black_box(malloc(500));
///     let native = heaplens::snapshot().diff(&before).heap("native");
///     assert_eq!(native.bytes(), if before.tracks_native() { 500 } else { 0 });
/// }
/// ```
#[macro_export]
macro_rules! track_native {
    () => {
        $crate::__replace_malloc! {
            malloc(size: usize) -> *mut ::core::ffi::c_void;
            calloc(count: usize, size: usize) -> *mut ::core::ffi::c_void;
            realloc(block: *mut ::core::ffi::c_void, size: usize) -> *mut ::core::ffi::c_void;
            free(block: *mut ::core::ffi::c_void) -> ();
            memalign(alignment: usize, size: usize) -> *mut ::core::ffi::c_void;
            aligned_alloc(alignment: usize, size: usize) -> *mut ::core::ffi::c_void;
            valloc(size: usize) -> *mut ::core::ffi::c_void;
            pvalloc(size: usize) -> *mut ::core::ffi::c_void;
            posix_memalign(
                result: *mut *mut ::core::ffi::c_void,
                alignment: usize,
                size: usize
            ) -> ::core::ffi::c_int;
        }
    };
}

#[cfg(all(
    feature = "tracking",
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]
#[doc(hidden)]
#[macro_export]
macro_rules! __replace_malloc {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        const _: () = {
            #[used]
            #[unsafe(link_section = ".preinit_array")]
            static START: extern "C" fn() = $crate::__private::native::start;
        };
        const _: () = {$(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $output {
                // SAFETY: the arguments are those of the C function of the same name, whose contract
                // this one has: a block is null, or live and from one of these functions.
                unsafe { $crate::__private::native::$name($($argument),*) }
            }
        )*};
    };
}

#[cfg(not(all(
    feature = "tracking",
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
)))]
#[doc(hidden)]
#[macro_export]
macro_rules! __replace_malloc {
    ($($anything:tt)*) => {};
}
