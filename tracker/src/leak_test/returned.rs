//! What the value of a test's body means.

use std::mem::needs_drop;
use std::ops::Deref;
use std::process::ExitCode;

/// How a test's value bears on judging it.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    /// The test has failed by itself.
    Failure,
    /// It holds no memory.
    Plain,
    /// It may hold blocks, which are no leak.
    Owning,
}

impl Value {
    fn of<T>() -> &'static Self {
        if needs_drop::<T>() {
            &Self::Owning
        } else {
            &Self::Plain
        }
    }

    /// Of any other type.
    pub fn meaning(&self) -> Value {
        *self
    }
}

/// `Termination` tells success only by consuming the value. So `Returned(&value).meaning()` resolves
/// to a method for `Result` or `ExitCode`, and for any other type to [`Value::meaning`], through `Deref`.
pub struct Returned<'a, T>(pub &'a T);

impl<T, E> Returned<'_, Result<T, E>> {
    /// Of a `Result`.
    pub fn meaning(&self) -> Value {
        match self.0 {
            Ok(_) => *Value::of::<T>(),
            Err(_) => Value::Failure,
        }
    }
}

impl Returned<'_, ExitCode> {
    /// Of an exit code.
    pub fn meaning(&self) -> Value {
        if *self.0 == ExitCode::SUCCESS {
            Value::Plain
        } else {
            Value::Failure
        }
    }
}

impl<T> Deref for Returned<'_, T> {
    type Target = Value;

    fn deref(&self) -> &Value {
        Value::of::<T>()
    }
}
