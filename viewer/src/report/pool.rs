//! Numbers for values that recur.

use std::borrow::Borrow;
use std::hash::Hash;

use indexmap::IndexSet;

/// Distinct values, numbered from 0 in the order in which they came.
pub struct Pool<T>(IndexSet<T>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(IndexSet::new())
    }
}

impl<T: Hash + Eq> Pool<T> {
    pub fn number<V>(&mut self, value: &V) -> u32
    where
        V: Hash + Eq + ToOwned<Owned = T> + ?Sized,
        T: Borrow<V>,
    {
        let known = self.0.get_index_of(value);
        known.unwrap_or_else(|| self.0.insert_full(value.to_owned()).0) as u32
    }

    pub fn values(&self) -> &IndexSet<T> {
        &self.0
    }

    pub fn into_values(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}
