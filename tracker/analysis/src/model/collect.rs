//! A plain loop in place of `collect`.
//!
//! Each `collect` into a `Vec` compiles a dozen specialised functions of `std`, in every user's
//! build. This compiles one.

pub trait CollectVec: IntoIterator + Sized {
    /// Has no spare capacity if the iterator knows its length.
    fn collect_vec(self) -> Vec<Self::Item> {
        let items = self.into_iter();
        let mut list = Vec::with_capacity(items.size_hint().0);
        for item in items {
            list.push(item);
        }
        list
    }
}

impl<I: IntoIterator> CollectVec for I {}
