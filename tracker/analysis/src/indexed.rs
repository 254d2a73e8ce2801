//! A list whose values are found by key.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;

pub struct Indexed<K, V = K> {
    /// In the order in which their keys first came.
    pub values: Vec<V>,
    indexes: HashMap<K, usize>,
}

impl<K, V> Default for Indexed<K, V> {
    fn default() -> Self {
        let (values, indexes) = Default::default();
        Self { values, indexes }
    }
}

impl<K: Eq + Hash, V> Indexed<K, V> {
    /// `make` gives the value for a new key.
    pub fn index(&mut self, key: K, make: impl FnOnce(&K) -> V) -> usize {
        *self.indexes.entry(key).or_insert_with_key(|key| {
            self.values.push(make(key));
            self.values.len() - 1
        })
    }

    pub fn entry(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let index = self.index(key, |_| make());
        &mut self.values[index]
    }
}

impl<T: Clone + Eq + Hash> Indexed<T> {
    /// Numbers distinct values from 0.
    pub fn intern<V>(&mut self, value: &V) -> u32
    where
        V: Eq + Hash + ToOwned + ?Sized,
        T: Borrow<V> + From<V::Owned>,
    {
        let known = self.indexes.get(value).copied();
        known.unwrap_or_else(|| self.index(value.to_owned().into(), T::clone)) as u32
    }
}
