//! Finds memory leaks: is the program leaking, where was that memory allocated, and who holds it?

#![deny(unsafe_code)]
#![warn(missing_docs)]
#![cfg(feature = "tracking")]

mod model;
