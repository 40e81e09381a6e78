//! How the statuses of several workers, or of a rack's helpers, become one.
//!
//! A field's type decides. A `u64` is a count and adds up, a [`Peak`] keeps the largest, an [`Any`]
//! holds if it does anywhere, and all else is as the one who speaks for the edge has it. The
//! controller follows the same rules, through the schema.

use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;
use std::net::IpAddr;

pub trait Merge {
    fn absorb(&mut self, more: Self);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Peak(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Any(pub bool);

impl Merge for u64 {
    fn absorb(&mut self, more: Self) {
        *self += more;
    }
}

impl Merge for Peak {
    fn absorb(&mut self, more: Self) {
        self.0 = self.0.max(more.0);
    }
}

impl Merge for Any {
    fn absorb(&mut self, more: Self) {
        self.0 |= more.0;
    }
}

macro_rules! kept {
    ($($kind:ty),*) => {$(
        impl Merge for $kind {
            fn absorb(&mut self, _: Self) {}
        }
    )*};
}

kept!(bool, u8, u16, u32, String, IpAddr, crate::config::Share);

impl<T: Merge> Merge for Option<T> {
    fn absorb(&mut self, more: Self) {
        match (self, more) {
            (Some(own), Some(more)) => own.absorb(more),
            (own @ None, more) => *own = more,
            (Some(_), None) => {}
        }
    }
}

impl<T: Merge> Merge for Vec<T> {
    fn absorb(&mut self, more: Self) {
        (self.iter_mut().zip(more)).for_each(|(own, more)| own.absorb(more));
    }
}

impl<K: Ord, T: Merge> Merge for BTreeMap<K, T> {
    fn absorb(&mut self, more: Self) {
        for (key, more) in more {
            match self.get_mut(&key) {
                Some(own) => own.absorb(more),
                None => drop(self.insert(key, more)),
            }
        }
    }
}
